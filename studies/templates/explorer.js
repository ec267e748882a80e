// The explorer of a report: the revealed pixels beside the log-log histogram and its marks.

const part = (selector) => document.querySelector("#explorer " + selector);
const views = JSON.parse(part("script").textContent);
const [chooser, slider, chart] = ["select", "input", "svg"].map(part);
const [LEFT, RIGHT, TOP, BOTTOM] = [52, 372, 34, 258];

function add(tag, attributes, text = "") {
  const element = document.createElementNS(chart.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return chart.appendChild(element);
}

const power = (exponent) =>
  "10" + [...String(exponent)].map((digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit] ?? "⁻").join("");

// Draw the chart, whose units are log10 of response / σ. Returns what moves its cursor.
function drawChart(view) {
  const range = (axis, ...more) => {
    const values = [...view.bins.map((bin) => bin[axis]), ...more];
    return [Math.min(...values) - 0.2, Math.max(...values) + 0.2];
  };
  const [[x0, x1], [y0, y1]] = [range(0, -1.5, 0.8), range(1, -3, 0)];
  const x = (value) => LEFT + (RIGHT - LEFT) * (value - x0) / (x1 - x0);
  const y = (value) => BOTTOM - (BOTTOM - TOP) * (value - y0) / (y1 - y0);
  const place = (level) => x(Math.log10(level / view.sigma));

  chart.replaceChildren();
  const cursor = add("rect", { y: TOP, height: BOTTOM - TOP, fill: "#fbe3d2" });
  add("path", { d: `M${LEFT},${TOP}V${BOTTOM}H${RIGHT}`, fill: "none", stroke: "#1d2329" });
  for (let t = Math.ceil(x0); t <= x1; t++) add("text", { x: x(t), y: BOTTOM + 16 }, power(t));
  for (let t = Math.ceil(y0); t <= y1; t++) add("text", { x: LEFT - 18, y: y(t) + 4 }, power(t));
  add("text", { x: (LEFT + RIGHT) / 2, y: BOTTOM + 36 }, "response / σ");
  add("text", { transform: `translate(11,${(TOP + BOTTOM) / 2}) rotate(-90)` }, "density");

  const points = [];
  for (let at = x0; at <= x1; at += 0.005) {
    const density = Math.log10(view.mass * Math.sqrt(2 / Math.PI)) - 100 ** at / 2 / Math.LN10;
    if (density >= y0) points.push([x(at), y(density)]);
  }
  add("polyline", { points: points.join(" "), fill: "none", stroke: "#0072b2", "stroke-width": 2 });
  add("text", { x: LEFT + 62, y: BOTTOM - 8, fill: "#0072b2" }, "Gaussian baseline");
  for (const [at, density] of view.bins) add("circle", { cx: x(at), cy: y(density), r: 2 });
  for (const [name, level] of view.marks) {
    const [top, stroke] = name === "θ" ? [TOP - 18, "#009e73"] : [TOP - 2, "#666"];
    add("path", { d: `M${place(level)},${top}V${BOTTOM}`, stroke, "stroke-dasharray": "4 3" });
    add("text", { x: place(level), y: top - 3, fill: stroke }, name);
  }
  return (level) => {
    cursor.setAttribute("x", place(level));
    cursor.setAttribute("width", Math.max(RIGHT - place(level), 0));
  };
}

async function open(index) {
  const view = views[index];
  const ranks = await ranksOf(view);
  if (index !== chooser.selectedIndex) return; // another image was chosen meanwhile
  const reveal = present(view, ranks, part("img"), part("canvas"));
  const moveCursor = drawChart(view);
  slider.max = view.steps - 1;
  slider.oninput = () => {
    const level = levelOf(view, slider.valueAsNumber);
    const share = (100 * reveal(slider.valueAsNumber)).toFixed(1);
    const size = `${level.toPrecision(3)} = ${(level / view.sigma).toFixed(2)} σ`;
    part("output").value = `A threshold of ${size} reveals ${share}% of the pixels.`;
    slider.setAttribute("aria-valuetext", size);
    moveCursor(level);
  };
  const buttons = view.marks.map(([name, level]) => {
    const button = document.createElement("button");
    button.textContent = "To " + name;
    button.onclick = () => {
      slider.value = Math.round(stepOf(view, level));
      slider.oninput();
    };
    return button;
  });
  part(".marks").replaceChildren(...buttons.flatMap((button) => [button, " "]));
  buttons.at(-1).click();
}

chooser.onchange = () => open(chooser.selectedIndex);
if (views.length) chooser.onchange();
