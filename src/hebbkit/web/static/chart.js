// The BokehJS backend for `hebbkit.plot.charts.Chart`.

const LEGEND_SYMBOLS = {
  circle: "●○",
  square: "■□",
  triangle: "▲△",
  diamond: "◆◇",
  inverted_triangle: "▼▽",
  star: "★☆",
};
// Bokeh draws these markers smaller than Matplotlib does.
const MARKER_SCALES = { diamond: 1.45, triangle: 1.1 };
const GLYPH_COLUMNS = {
  patches: ["xs", "ys", "fill_color", "fill_alpha"],
  multi_line: ["xs", "ys", "line_color", "line_alpha", "line_width", "line_dash"],
  scatter: ["x", "y", "marker", "size", "angle", "fill_color", "line_color", "line_width"],
};

/** One panel. Its glyphs take their styles from data columns, so any chart reuses the figure. */
class ChartView {
  #chart = null;
  #frame = 0;
  #sources = {};
  #view = null;
  #frameSize = "";

  /** While true, the axis ranges stay as they are, so that a drag does not move its own axes. */
  isRangeLocked = false;

  constructor() {
    this.title = createElement("h2");
    this.legend = createElement("span", { className: "legend" });
    this.caption = createElement("figcaption", {}, this.title, this.legend);
    this.xLabel = createElement("div", { className: "axis-label x" });
    this.yLabel = createElement("div", { className: "axis-label y" });
    this.canvas = createElement("div", { className: "canvas", role: "img" });
    this.plotArea = createElement("div", { className: "plot" }, this.canvas);
    this.element = createElement(
      "figure",
      { className: "chart card" },
      this.caption,
      this.yLabel,
      this.plotArea,
      this.xLabel,
    );
    this.figure = this.#createFigure();
  }

  #createFigure() {
    const figure = Bokeh.Plotting.figure({
      x_range: new Bokeh.Range1d({ start: 0, end: 1 }),
      y_range: new Bokeh.Range1d({ start: 0, end: 1 }),
      sizing_mode: "stretch_both",
      tools: [],
      toolbar_location: null,
      context_menu: null,
      outline_line_color: null,
    });
    for (const [glyph, names] of Object.entries(GLYPH_COLUMNS)) {
      const source = new Bokeh.ColumnDataSource({ data: createColumns(glyph) });
      const fields = Object.fromEntries(names.map((name) => [name, { field: name }]));
      const style = { patches: { line_color: null }, multi_line: { line_join: "round" } }[glyph];
      figure[glyph]({ ...fields, ...style, source });
      this.#sources[glyph] = source;
    }
    for (const axis of [...figure.xaxes, ...figure.yaxes]) {
      axis.setv({
        axis_line_color: "#b9c3cd",
        major_tick_line_color: "#b9c3cd",
        minor_tick_line_color: null,
        major_tick_in: 0,
        major_tick_out: 4,
        major_label_text_color: "#55626f",
      });
      axis.formatter = new Bokeh.PrintfTickFormatter({ format: "%.10g" });
      axis.ticker.desired_num_ticks = 5;
    }
    for (const grid of [...figure.xgrids, ...figure.ygrids]) grid.grid_line_color = "#edf1f4";
    this.linearTicker = figure.yaxes[0].ticker;
    this.fixedTicker = new Bokeh.FixedTicker();
    return figure;
  }

  /** Render the figure. The element must be in the document. */
  async mount() {
    this.#view = await Bokeh.Plotting.show(this.figure, this.canvas);
    this.#view.repainted.connect(() => {
      const { width, height } = this.#view.frame.bbox;
      if (this.#chart && this.#frameSize !== `${width}x${height}`) {
        this.#frameSize = `${width}x${height}`;
        this.updateAxes();
        this.showFrame(this.#frame);
      }
      this.element.dispatchEvent(new Event("paint", { bubbles: true }));
    });
  }

  /** Show `chart`, or hide the panel if it is undefined. Call `showFrame` next. */
  setChart(chart) {
    this.#chart = chart;
    this.element.hidden = !chart;
    if (!chart) return;
    this.title.textContent = this.canvas.ariaLabel = chart.title;
    this.xLabel.textContent = chart.x_label;
    this.yLabel.textContent = chart.y_label;
    this.legend.replaceChildren(...chart.marks.filter((mark) => mark.label).map(createLegendEntry));
    this.updateAxes();
  }

  updateAxes() {
    if (this.isRangeLocked || !this.#chart) return;
    const {
      limits: [low, high],
      has_equal_axes,
      has_integer_x,
      y_ticks,
    } = this.#chart;
    const { width, height } = this.#view.frame.bbox;
    let spans = [high[0] - low[0], high[1] - low[1]];
    if (has_equal_axes && width > 0 && height > 0) {
      const unitsPerPixel = Math.max(spans[0] / width, spans[1] / height);
      spans = [unitsPerPixel * width, unitsPerPixel * height];
    }
    [this.figure.x_range, this.figure.y_range].forEach((range, axis) => {
      const center = (low[axis] + high[axis]) / 2;
      range.setv({ start: center - spans[axis] / 2, end: center + spans[axis] / 2 });
    });

    const fontSize = getRootFontSize();
    const [[xAxis], [yAxis]] = [this.figure.xaxes, this.figure.yaxes];
    xAxis.major_label_text_font_size = yAxis.major_label_text_font_size = `${0.85 * fontSize}px`;
    this.figure.min_border_left = Math.round(2.6 * fontSize);
    xAxis.ticker.min_interval = has_integer_x ? 1 : 0;
    this.fixedTicker.ticks = (y_ticks ?? []).map(([position]) => position);
    yAxis.ticker = this.figure.ygrids[0].ticker = y_ticks ? this.fixedTicker : this.linearTicker;
    yAxis.major_label_overrides = new Map(y_ticks ?? []);
  }

  showFrame(frame) {
    this.#frame = frame;
    if (!this.#chart) return;
    const data = Object.fromEntries(Object.keys(GLYPH_COLUMNS).map((g) => [g, createColumns(g)]));
    const append = (glyph, row) => GLYPH_COLUMNS[glyph].forEach((n) => data[glyph][n].push(row[n]));
    const { marks, cursor, limits } = this.#chart;
    if (cursor) {
      const [xs, ys] = [
        [cursor[frame], cursor[frame]],
        [limits[0][1], limits[1][1]],
      ];
      append("multi_line", createLine({ color: "#1b2733", alpha: 0.3, size: 2 }, xs, ys, 1));
    }
    const pixelsPerPoint = getRootFontSize() / 13;
    for (const mark of marks) appendMark(append, mark, frame, pixelsPerPoint);
    for (const glyph in data) this.#sources[glyph].data = data[glyph];
  }

  /** Convert data coordinates to pixels in `plotArea`, or return null outside the axes. */
  toPixels([x, y]) {
    const { x_scale, y_scale, bbox } = this.#view.frame;
    const pixels = [x_scale.compute(x), y_scale.compute(y)];
    return bbox.contains(...pixels) ? pixels : null;
  }

  /** Return the data coordinates of a pointer event. */
  toCoordinates({ clientX, clientY }) {
    const { x_scale, y_scale } = this.#view.frame;
    const { left, top } = this.plotArea.getBoundingClientRect();
    return [x_scale.invert(clientX - left), y_scale.invert(clientY - top)];
  }

  /** The visible [start, end] of x and of y. */
  get ranges() {
    return [this.figure.x_range, this.figure.y_range].map(({ start, end }) => [start, end]);
  }
}

function createColumns(glyph) {
  return Object.fromEntries(GLYPH_COLUMNS[glyph].map((name) => [name, []]));
}

function createLine(mark, xs, ys, pixelsPerPoint) {
  return {
    xs,
    ys,
    line_color: mark.color,
    line_alpha: mark.alpha,
    line_width: mark.size * pixelsPerPoint,
    line_dash: mark.is_dashed ? [6, 5] : [],
  };
}

/** Convert one frame of `mark` to rows of glyph data, and pass each to `append(glyph, row)`. */
function appendMark(append, mark, frame, pixelsPerPoint) {
  const values = getFrameValues(mark.vertices, 2, frame);
  const length = mark.visible_counts?.[frame] ?? values.length / 2;
  const [xs, ys] = [0, 1].map((axis) => Array.from({ length }, (_, i) => values[2 * i + axis]));

  function appendMarker(index, marker, size, angle = 0) {
    const color = Array.isArray(mark.color) ? mark.color[index] : mark.color;
    const hasOutline = mark.kind === "points" && !mark.is_hollow;
    append("scatter", {
      x: xs[index],
      y: ys[index],
      marker,
      angle,
      size: size * pixelsPerPoint * (MARKER_SCALES[marker] ?? 1),
      fill_color: mark.is_hollow ? "transparent" : color,
      line_color: hasOutline ? "white" : color,
      line_width: mark.is_hollow ? 1.6 * pixelsPerPoint : Number(hasOutline),
    });
  }

  if (mark.kind === "area") {
    append("patches", { xs, ys, fill_color: mark.color, fill_alpha: mark.alpha });
  } else if (mark.kind === "line") {
    append("multi_line", createLine(mark, xs, ys, pixelsPerPoint));
    if (mark.marker) xs.forEach((_, index) => appendMarker(index, mark.marker, 2.4 * mark.size));
  } else if (mark.kind === "points") {
    xs.forEach((_, index) => appendMarker(index, mark.marker ?? "circle", mark.size));
  } else {
    xs.forEach((x, index) => {
      if (!x && !ys[index]) return;
      append("multi_line", createLine(mark, [0, x], [0, ys[index]], pixelsPerPoint));
      appendMarker(index, "triangle", 4.5 * mark.size, Math.atan2(ys[index], x) - Math.PI / 2);
    });
  }
}

function createLegendEntry(mark) {
  const symbols = {
    points: LEGEND_SYMBOLS[mark.marker ?? "circle"][Number(mark.is_hollow)],
    arrows: "→",
  };
  const symbol = createElement("i", {}, symbols[mark.kind] ?? (mark.is_dashed ? "╍" : "━"));
  if (!Array.isArray(mark.color)) symbol.style.color = mark.color;
  return createElement("span", { title: mark.label }, symbol, mark.label);
}
