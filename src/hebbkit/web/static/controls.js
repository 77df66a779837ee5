// Form fields for the controls of `hebbkit.web.lessons.lesson`. The server validates the values.

/** Each creates `{element, input, setValue}` for a control, and reports edits to `onChange`. */
const CONTROL_FACTORIES = {
  Slider({ key, label, low, high, is_integer, is_logarithmic }, onChange) {
    const [toPosition, fromPosition] = is_logarithmic ? [Math.log, Math.exp] : [Number, Number];
    const [min, max] = [low, high].map(toPosition);
    // The linear step is a round number; the logarithmic one always changes the second digit.
    const linearStep = is_integer ? 1 : 10 ** Math.floor(Math.log10((max - min) / 15));
    const step = is_logarithmic ? (max - min) / Math.floor((max - min) / 0.1) - 1e-9 : linearStep;
    const slider = createElement("input", {
      type: "range",
      min,
      max,
      step,
      ariaLabel: `${label} slider`,
    });
    const input = createElement("input", {
      type: "text",
      id: `control-${key}`,
      inputMode: "decimal",
    });
    const moveSlider = (value) => {
      if (Number.isFinite(toPosition(value))) slider.value = toPosition(value);
      slider.ariaValueText = value;
    };
    slider.oninput = () => {
      const value = Number(fromPosition(slider.value).toPrecision(is_logarithmic ? 2 : 12));
      input.value = slider.ariaValueText = formatNumber(value);
      onChange(value);
    };
    input.onchange = () => {
      moveSlider(input.value);
      onChange(input.value);
    };
    const setValue = (value) => moveSlider((input.value = formatNumber(value)));
    return { element: createLabeledRow(label, input, slider, input), input, setValue };
  },

  Choice({ key, label, options }, onChange) {
    const input = createElement("select", { id: `control-${key}` }, ...options.map(createOption));
    input.onchange = () => onChange(input.value);
    const setValue = (value) => (input.value = value);
    return { element: createLabeledRow(label, input, input), input, setValue };
  },

  Toggle({ key, label }, onChange) {
    const input = createElement("input", { type: "checkbox", id: `control-${key}` });
    input.onchange = () => onChange(input.checked);
    const element = createElement("label", { className: "toggle" }, input, label);
    return { element, input, setValue: (value) => (input.checked = value) };
  },

  Matrix({ key, label, max_rows, is_typed }, onChange) {
    const rows = Math.min(max_rows, 5);
    const input = createElement("textarea", { id: `control-${key}`, rows, spellcheck: false });
    input.oninput = () => onChange(input.value);
    const setValue = (value) => (input.value = value.map((row) => row.join(", ")).join("\n"));
    return {
      element: createElement("label", { hidden: !is_typed }, label, input),
      input,
      setValue,
    };
  },
};

function formatNumber(value) {
  return value && Math.abs(value) < 0.001 ? value.toExponential() : String(value);
}

function createOption(text) {
  return createElement("option", { value: text }, text);
}

function createLabeledRow(label, input, ...children) {
  const labelElement = createElement("label", { htmlFor: input.id }, label);
  return createElement("div", { className: "control" }, labelElement, ...children);
}
