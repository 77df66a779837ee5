// Editing of points by pointer and keyboard, for `hebbkit.web.scene.PointEditor`.

const DRAG_THRESHOLD_PIXELS = 4;

/** Transparent buttons over a chart's points. An edit calls `onEdit(setting, rows)`. */
class HandleLayer {
  #chartView;
  #onEdit;
  #editors = [];
  #lastClass = 1; // a new point gets the class of the last one that was edited
  #element = createElement("div", { className: "handles" });
  #addButton = createElement("button", { type: "button" }, "Add point");

  constructor(chartView, onEdit) {
    this.#chartView = chartView;
    this.#onEdit = onEdit;
    chartView.plotArea.append(this.#element);
    chartView.title.after(this.#addButton);
    chartView.element.addEventListener("paint", () => this.#positionHandles());
    this.#element.onclick = (event) => {
      const point = chartView.toCoordinates(event);
      if (event.target === this.#element && chartView.toPixels(point)) this.#addPoint(point);
    };
    this.#addButton.onclick = () => {
      this.#addPoint(chartView.ranges.map(([start, end]) => 0.45 * start + 0.55 * end)).focus();
    };
  }

  get #resizableEditor() {
    return this.#editors.find((editor) => editor.handle_count === null);
  }

  setEditors(editors) {
    this.#editors = structuredClone(editors);
    this.#addButton.hidden = !this.#resizableEditor;
    this.#element.classList.toggle("can-add", Boolean(this.#resizableEditor));
    this.#positionHandles();
  }

  #positionHandles() {
    const groups = resizeChildren(this.#element, this.#editors.length, () => createElement("div"));
    this.#editors.forEach(({ name, rows, handle_count }, editorIndex) => {
      const createHandle = (rowIndex) => this.#createHandle(editorIndex, rowIndex);
      const count = handle_count ?? rows.length;
      resizeChildren(groups[editorIndex], count, createHandle).forEach((handle, rowIndex) => {
        const pixels = this.#chartView.toPixels(rows[rowIndex]);
        handle.title = handle.ariaLabel = `${name} ${rowIndex + 1}: ${rows[rowIndex].join(", ")}`;
        const [left, top] = pixels ?? [-99, -99];
        Object.assign(handle.style, { left: `${left}px`, top: `${top}px` });
      });
    });
  }

  #createHandle(editorIndex, rowIndex) {
    const handle = createElement("button", { type: "button", className: "handle" });
    const getEditor = () => this.#editors[editorIndex];
    let hasMoved = false;
    handle.onpointerdown = (start) => {
      if (start.button) return;
      hasMoved = false;
      this.#chartView.isRangeLocked = true;
      handle.setPointerCapture(start.pointerId);
      handle.onpointermove = (event) => {
        const distance = Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY);
        hasMoved ||= distance > DRAG_THRESHOLD_PIXELS;
        if (hasMoved) this.#movePoint(getEditor(), rowIndex, this.#chartView.toCoordinates(event));
      };
    };
    handle.onlostpointercapture = () => {
      handle.onpointermove = null;
      this.#chartView.isRangeLocked = false;
      this.#chartView.updateAxes();
    };
    handle.onclick = (event) => {
      if (!hasMoved || !event.detail) this.#cycleClass(getEditor(), rowIndex);
    };
    handle.oncontextmenu = (event) => {
      event.preventDefault();
      this.#removePoint(getEditor(), rowIndex);
    };
    handle.onkeydown = (event) => {
      const direction = ARROW_DIRECTIONS[event.key];
      if (direction) {
        const point = this.#chartView.ranges.map(([start, end], axis) => {
          const distance = Math.max(getResolution(end - start), (end - start) / 50);
          return getEditor().rows[rowIndex][axis] + direction[axis] * distance;
        });
        this.#movePoint(getEditor(), rowIndex, point);
      } else if (["Delete", "Backspace"].includes(event.key)) {
        this.#removePoint(getEditor(), rowIndex);
        if (!handle.isConnected) this.#addButton.focus();
      } else {
        return;
      }
      event.preventDefault();
    };
    return handle;
  }

  #addPoint(point) {
    const editor = this.#resizableEditor;
    if (!editor) return null;
    const row = [...editor.rows.at(-1)];
    if (editor.class_count) row[2] = this.#lastClass % editor.class_count;
    this.#movePoint(editor, editor.rows.push(row) - 1, point);
    return this.#element.children[this.#editors.indexOf(editor)].lastChild;
  }

  /** Move a point within the axes, to coordinates that are rounded for legible arithmetic. */
  #movePoint(editor, rowIndex, point) {
    const norm = (editor.is_normalized && Math.hypot(...point)) || 1;
    this.#chartView.ranges.forEach(([start, end], axis) => {
      const resolution = getResolution(end - start);
      const value = clamp(point[axis] / norm, start + resolution, end - resolution);
      editor.rows[rowIndex][axis] = Number(
        (Math.round(value / resolution) * resolution).toPrecision(12),
      );
    });
    this.#commitRow(editor, rowIndex);
  }

  #cycleClass(editor, rowIndex) {
    if (!editor.class_count) return;
    editor.rows[rowIndex][2] = (editor.rows[rowIndex][2] + 1) % editor.class_count;
    this.#commitRow(editor, rowIndex);
  }

  #removePoint(editor, rowIndex) {
    if (editor !== this.#resizableEditor || editor.rows.length === 1) return;
    editor.rows.splice(rowIndex, 1);
    this.#commitRow(editor, null);
  }

  #commitRow(editor, rowIndex) {
    if (editor.class_count && rowIndex !== null) this.#lastClass = editor.rows[rowIndex][2];
    this.#positionHandles();
    this.#onEdit(editor.setting, structuredClone(editor.rows));
  }
}

/** Return the power of ten that divides an axis of length `span` into 40 to 400 intervals. */
function getResolution(span) {
  return 10 ** Math.floor(Math.log10(span / 40));
}
