// The lab: sends each change of the settings to the server, and shows the scene that it returns.

const POINT_HINT =
  "Drag a point or the initial weights. Click to add a point or change its class; " +
  "right-click to remove it. Keys: Tab, arrows, Enter, Delete.";
const PATTERN_HINT = "Click or drag to draw. Keys: Tab, arrows, Enter.";
const PLAYER_HINT = "Space plays; ← and → step.";

class Lab {
  #lessons;
  #lesson;
  #presetValues;
  #changedValues;
  #fields;
  #player = new Player(() => this.#synchronize("frame"));
  #handleLayers = [];
  #pendingRoute = null; // "scene" or "frame", if the page is behind the user's input
  #isRequesting = false;
  #isSceneCurrent = false; // whether the scene belongs to the current lesson and preset
  #hasError = false;

  constructor(lessons) {
    this.#lessons = new Map(lessons.map((lesson) => [lesson.key, lesson]));
  }

  async start(initialLesson) {
    await this.#player.mount();
    const setValue = (key, value) => {
      this.#fields.get(key).setValue(value);
      this.#changeValue(key, value);
    };
    this.#handleLayers = this.#player.chartViews.map((view) => new HandleLayer(view, setValue));
    this.#player.patternView.onPaint = (key, imageIndex, pixelIndex, value) => {
      const images = structuredClone(this.#changedValues[key] ?? this.#presetValues[key]);
      images[imageIndex][pixelIndex] = value;
      setValue(key, images);
    };
    getElement("tabs").append(
      ...this.#lessons.values().map(({ key, tab }) => createElement("a", { href: `#${key}` }, tab)),
    );
    getElement("preset").onchange = getElement("reset").onclick = () => this.#loadPreset();
    const openLesson = () =>
      this.#openLesson(
        this.#lessons.get(location.hash.slice(1)) ?? this.#lessons.get(initialLesson),
      );
    addEventListener("hashchange", openLesson);
    openLesson();
  }

  #openLesson(lesson) {
    this.#lesson = lesson;
    for (const tab of getElement("tabs").children) tab.ariaCurrent = tab.hash === `#${lesson.key}`;
    getElement("title").textContent = lesson.title;
    getElement("paragraphs").replaceChildren(
      ...lesson.paragraphs.map((text) => createElement("p", {}, text)),
    );
    getElement("preset").replaceChildren(...lesson.presets.map(([name]) => createOption(name)));
    getElement("controls").replaceChildren();
    getElement("matrix-fields").replaceChildren();
    getElement("matrices").hidden = !lesson.controls.some((control) => control.is_typed);
    this.#fields = new Map(
      lesson.controls.map((control) => {
        const onChange = (value) => this.#changeValue(control.key, value);
        const field = CONTROL_FACTORIES[control.type](control, onChange);
        getElement(control.type === "Matrix" ? "matrix-fields" : "controls").append(field.element);
        return [control.key, field];
      }),
    );
    this.#loadPreset();
  }

  #loadPreset() {
    [, this.#presetValues] = this.#lesson.presets[getElement("preset").selectedIndex];
    this.#changedValues = {};
    for (const control of this.#lesson.controls) {
      this.#fields.get(control.key).setValue(this.#presetValues[control.key] ?? control.default);
    }
    this.#isSceneCurrent = false;
    this.#player.pause();
    this.#player.patternView.element.inert = true; // the previous scene is no longer editable
    for (const layer of this.#handleLayers) layer.setEditors([]);
    this.#synchronize("scene");
  }

  #changeValue(key, value) {
    this.#changedValues[key] = value;
    this.#synchronize("scene");
  }

  /** Keep one request in flight. Input that arrives meanwhile is merged into the next request. */
  async #synchronize(route) {
    if (route === "frame" && this.#hasError) return;
    if (this.#pendingRoute !== "scene") this.#pendingRoute = route;
    if (route === "scene") getElement("player").ariaBusy = true;
    if (this.#isRequesting) return;
    this.#isRequesting = true;
    try {
      while (this.#pendingRoute) await this.#sendPendingRequest();
    } finally {
      this.#isRequesting = false;
    }
  }

  async #sendPendingRequest() {
    const [route, values, player] = [this.#pendingRoute, this.#changedValues, this.#player];
    this.#pendingRoute = null;
    const initialFrame = player.frame;
    const followsEnd = !this.#isSceneCurrent || initialFrame === player.lastFrame;
    const response = await postJson(route, {
      lesson: this.#lesson.key,
      preset: getElement("preset").value,
      values,
      frame: followsEnd ? null : initialFrame,
    });
    if (values !== this.#changedValues) return; // another preset was loaded meanwhile

    this.#hasError = "error" in response;
    for (const [key, { input }] of this.#fields) input.ariaInvalid = key === response.parameter;
    if (this.#hasError) {
      player.pause();
      showNotes(response.error, true, true);
      return;
    }
    if (response.scene) {
      this.#showScene(
        response.scene,
        player.frame === initialFrame ? response.frame : player.frame,
      );
    }
    showExplanation(response.explanation);
  }

  #showScene(scene, frame) {
    this.#isSceneCurrent = true;
    this.#player.patternView.element.inert = false;
    this.#player.setScene(scene, frame);
    for (const [key, { element }] of this.#fields) {
      const isUnused = scene.unused_settings.includes(key);
      for (const input of element.querySelectorAll("input")) input.disabled = isUnused;
    }
    if (this.#pendingRoute === "scene") {
      getElement("player").ariaBusy = true; // the handles already hold newer edits
      return;
    }
    this.#handleLayers.forEach((layer, index) =>
      layer.setEditors(scene.editors.filter((editor) => editor.chart_index === index)),
    );
    const hints = [scene.editors.length && POINT_HINT, scene.patterns.length && PATTERN_HINT];
    getElement("hint").textContent = [...hints, PLAYER_HINT].filter(Boolean).join(" ");
  }
}

async function postJson(route, body) {
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(route, { method: "POST", headers, body: JSON.stringify(body) });
    return await response.json();
  } catch {
    return { error: "The server did not answer. Check that hebbkit lab is still running." };
  }
}

const { lessons, initial_lesson } = readPageData();
await new Lab(lessons).start(initial_lesson);
