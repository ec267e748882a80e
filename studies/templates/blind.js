// The blind page: images in random order, no marks and no numbers; the choices saved as CSV.

const part = (id) => document.getElementById(id);
const [trial, slider, status, back, save] = ["trial", "slider", "status", "back", "save"].map(part);
const randomBelow = (count) => Math.floor(Math.random() * count);
const views = JSON.parse(part("views").textContent)
  .map((view) => [Math.random(), view])
  .sort((a, b) => a[0] - b[0])
  .map(([, view]) => view);
const choices = [];
let saved = true;

// The slider's ends slide by a random number of steps, so that no place on it has one meaning.
const SLACK = 30;

async function next() {
  const index = choices.length;
  const view = views[index];
  trial.onsubmit = (event) => event.preventDefault();
  back.hidden = save.hidden = index === 0;
  if (!view) {
    trial.hidden = true;
    status.textContent = "That was the last picture. Save your choices.";
    return save.focus();
  }
  const ranks = await ranksOf(view);
  if (index !== choices.length) return; // a choice was taken back meanwhile
  const reveal = present(view, ranks, part("photograph"), part("revealed"));
  const shift = randomBelow(SLACK + 1);
  const step = () => Math.min(Math.max(slider.valueAsNumber - shift, 0), view.steps - 1);
  slider.max = view.steps - 1 + SLACK;
  slider.value = shift + randomBelow(view.steps);
  const [start, shown] = [levelOf(view, step()), performance.now()];
  let moved = false;
  slider.oninput = () => {
    moved = true;
    reveal(step());
  };
  trial.onsubmit = (event) => {
    event.preventDefault();
    if (!moved) {
      status.textContent = `Picture ${index + 1} of ${views.length}. Move the slider first.`;
      return slider.focus();
    }
    choices.push({
      observer: part("observer").value.trim(),
      source: view.label,
      threshold: levelOf(view, step()),
      sigma: view.sigma,
      order: index + 1,
      start,
      seconds: Math.round(performance.now() - shown) / 1000,
    });
    saved = false;
    next();
  };
  reveal(step());
  trial.hidden = false;
  status.textContent = `Picture ${index + 1} of ${views.length}.`;
  slider.focus();
}

// A spreadsheet runs a cell that starts like a formula, unless an apostrophe goes first.
const cell = (value) =>
  typeof value === "number"
    ? value
    : `"${value.replace(/^[-=+@\t\r\n']/, "'$&").replaceAll('"', '""')}"`;

save.onclick = () => {
  const rows = [Object.keys(choices[0]), ...choices.map((row) => Object.values(row).map(cell))];
  const text = "\ufeff" + rows.map((row) => row.join(",") + "\r\n").join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = `thresholds-${choices[0].observer.replace(/[^\p{L}\p{N}]+/gu, "-")}.csv`;
  link.click();
  saved = true;
};

back.onclick = () => {
  choices.pop();
  next();
};

slider.onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  trial.requestSubmit();
};

part("welcome").onsubmit = (event) => {
  event.preventDefault();
  part("welcome").hidden = true;
  next();
};

addEventListener("beforeunload", (event) => saved || event.preventDefault());
