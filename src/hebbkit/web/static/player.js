// Shows a `hebbkit.web.scene.Scene`, and steps through its frames.

const CHART_COUNT = 3;
const PLAYBACK_MILLISECONDS = 12_000;
const MIN_FRAME_MILLISECONDS = 60;
const MAX_FRAME_MILLISECONDS = 700;

class Player {
  scene = null;
  frame = 0;
  patternView = new PatternView();
  tableView = new TableView((frame) => this.seek(frame));
  chartViews = Array.from({ length: CHART_COUNT }, () => new ChartView());
  #timer = null;
  #onSeek;

  /** `onSeek(frame)` is called when the user changes the frame. It supplies the explanation. */
  constructor(onSeek) {
    this.#onSeek = onSeek;
  }

  get lastFrame() {
    return this.scene.steps.length - 1;
  }

  async mount() {
    const [mainChart, ...sideCharts] = this.chartViews.map((view) => view.element);
    getElement("main-view").append(mainChart, this.patternView.element);
    getElement("side-views").append(...sideCharts);
    this.patternView.setRows([]);
    await Promise.all(this.chartViews.map((view) => view.mount()));

    const actions = {
      first: () => this.seek(0),
      previous: () => this.seek(this.frame - 1),
      play: () => (this.#timer ? this.pause() : this.play()),
      next: () => this.seek(this.frame + 1),
      last: () => this.seek(Infinity),
    };
    for (const id in actions) getElement(id).onclick = () => this.scene && actions[id]();
    getElement("frame").oninput = ({ target }) => this.seek(target.valueAsNumber);
    addEventListener("keydown", handleShortcut);
  }

  /** Show `frame` of a new scene. */
  setScene(scene, frame) {
    this.scene = scene;
    const charts = scene.patterns.length ? [undefined, ...scene.charts] : scene.charts;
    this.patternView.setRows(scene.patterns);
    this.chartViews.forEach((view, index) => view.setChart(charts[index]));
    getElement("frame").max = this.lastFrame;
    showNotes(scene.notes.join(" "), scene.has_warning);
    this.tableView.setTable(scene.table);
    this.#showFrame(frame);
  }

  seek(frame) {
    this.pause();
    this.#advanceTo(frame);
  }

  play() {
    if (this.frame === this.lastFrame) this.#advanceTo(0);
    const interval = clamp(
      PLAYBACK_MILLISECONDS / this.lastFrame,
      MIN_FRAME_MILLISECONDS,
      MAX_FRAME_MILLISECONDS,
    );
    this.#timer = setInterval(() => {
      this.#advanceTo(this.frame + 1);
      if (this.frame === this.lastFrame) this.pause();
    }, interval);
    getElement("play").textContent = "Pause";
  }

  pause() {
    clearInterval(this.#timer);
    this.#timer = null;
    getElement("play").textContent = "Play";
  }

  #advanceTo(frame) {
    this.#showFrame(frame);
    this.#onSeek(this.frame);
  }

  #showFrame(frame) {
    this.frame = clamp(frame, 0, this.lastFrame);
    const { steps } = this.scene;
    const counter = `Step ${steps[this.frame]} of ${steps.at(-1)}`;
    Object.assign(getElement("frame"), { value: this.frame, ariaValueText: counter });
    getElement("step-counter").textContent = counter;
    for (const view of [...this.chartViews, this.patternView, this.tableView]) {
      view.showFrame(this.frame);
    }
  }
}

function handleShortcut(event) {
  const { key, target } = event;
  if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
  const buttonIds = { PageUp: "previous", PageDown: "next" }; // the keys of a presentation remote
  if (!target.matches("input, select, textarea")) {
    Object.assign(buttonIds, {
      ArrowLeft: "previous",
      ArrowRight: "next",
      Home: "first",
      End: "last",
    });
  }
  if (!target.matches("input:not([type=range]), select, textarea, button, summary")) {
    buttonIds[" "] = "play";
  }
  if (!Object.hasOwn(buttonIds, key)) return;
  event.preventDefault();
  getElement(buttonIds[key]).click();
}

function showNotes(text, isWarning, isError = false) {
  Object.assign(getElement("notes"), { textContent: text, className: isWarning ? "warning" : "" });
  getElement("player").classList.toggle("has-error", isError);
  getElement("player").ariaBusy = false;
}

function showExplanation({ heading, inputs, equations }) {
  getElement("step-heading").textContent = heading;
  getElement("step-inputs").textContent = inputs.join("     ");
  getElement("equations").replaceChildren(
    ...equations.flatMap(([symbol, ...terms]) => [
      createElement("dt", {}, symbol),
      createElement("dd", {}, ...terms.map((term) => createElement("span", {}, `= ${term}`))),
    ]),
  );
  const panel = getElement("arithmetic");
  for (const size of ["1.1rem", "1rem", "0.92rem", "0.84rem"]) {
    // the largest size that fits
    getElement("equations").style.fontSize = size;
    if (panel.scrollHeight <= panel.clientHeight) break;
  }
}
