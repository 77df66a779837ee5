// Rows of small images, for `hebbkit.web.scene.PatternRow`.

/** A panel of images. Drawing on one calls `onPaint(setting, imageIndex, pixelIndex, value)`. */
class PatternView {
  element = createElement("div", { className: "patterns card" });
  onPaint = () => {};
  #rows = [];
  #layout = "";
  #brushValue = null;

  constructor() {
    for (const type of ["pointerup", "pointercancel"]) {
      addEventListener(type, () => (this.#brushValue = null));
    }
  }

  /** Show `rows`, or hide the panel if there are none. Call `showFrame` next. */
  setRows(rows) {
    this.#rows = rows;
    this.element.hidden = !rows.length;
    const layout = JSON.stringify(rows.map((row) => [row.title, row.images.shape.slice(-3)]));
    if (layout === this.#layout) return;
    this.#layout = layout;
    const maxCount = Math.max(5, ...rows.map((row) => row.images.shape.at(-3)));
    this.element.replaceChildren();
    for (const row of rows) {
      if (!row.continues_line)
        this.element.append(createElement("div", { className: "pattern-line" }));
      this.element.lastChild.append(this.#createRow(row, maxCount));
    }
  }

  showFrame(frame) {
    this.#rows.forEach((row, rowIndex) => {
      const element = this.element.querySelectorAll("section")[rowIndex];
      const values = getFrameValues(row.images, 3, frame);
      element.querySelectorAll(".image > *").forEach((pixel, index) => {
        const percentage = 50 + 50 * clamp(values[index], -1, 1);
        pixel.style.background = `color-mix(in srgb, #12283b ${percentage}%, white)`;
        pixel.classList.toggle("highlighted", row.highlights[frame] === index);
        if (row.setting) pixel.ariaPressed = values[index] > 0;
      });
      const captions = row.captions[frame] ?? row.captions[0];
      element.querySelectorAll("figcaption").forEach((caption, index) => {
        caption.textContent = captions?.[index] ?? "";
      });
    });
  }

  #createRow(row, maxCount) {
    const [count, height, width] = row.images.shape.slice(-3);
    const figures = Array.from({ length: count }, (_, imageIndex) => {
      const image = createElement("div", { className: "image" });
      image.style.gridTemplateColumns = `repeat(${width}, 1fr)`;
      resizeChildren(image, height * width, (pixelIndex) =>
        row.setting ? this.#createPixel(row, imageIndex, pixelIndex) : createElement("span"),
      );
      return createElement("figure", {}, image, createElement("figcaption"));
    });
    const images = createElement("div", { className: "images" }, ...figures);
    images.style.setProperty("--image-width", `${row.is_large ? 12 : 22.5 / maxCount}rem`);
    return createElement("section", {}, createElement("h3", {}, row.title), images);
  }

  /** Each image is one tab stop, within which the arrow keys move. */
  #createPixel(row, imageIndex, pixelIndex) {
    const width = row.images.shape.at(-1);
    const [y, x] = [Math.floor(pixelIndex / width), pixelIndex % width];
    const pixel = createElement("button", {
      type: "button",
      tabIndex: pixelIndex ? -1 : 0,
      ariaLabel: `${row.setting} ${imageIndex + 1}, row ${y + 1}, column ${x + 1}`,
    });
    const paint = (value) => this.onPaint(row.setting, imageIndex, pixelIndex, value);
    const getInverse = () => (pixel.ariaPressed === "true" ? -1 : 1);
    pixel.onpointerdown = (event) => {
      pixel.releasePointerCapture(event.pointerId); // a touch would not enter other pixels
      paint((this.#brushValue = getInverse()));
    };
    pixel.onpointerenter = () => this.#brushValue && paint(this.#brushValue);
    pixel.onclick = (event) => event.detail || paint(getInverse()); // detail is 0 for a key
    pixel.onkeydown = (event) => {
      const [dx, dy] = ARROW_DIRECTIONS[event.key] ?? [];
      if (dx === undefined) return;
      event.preventDefault();
      pixel.parentNode.children[(y - dy) * width + clamp(x + dx, 0, width - 1)]?.focus();
    };
    return pixel;
  }
}
