// The blind page: images in random order, no marks and no numbers; the answers saved as CSV.

const part = (id) => document.getElementById(id);
const [welcome, trial, slider, status, accept, back, save, leave] =
  ["welcome", "trial", "slider", "status", "accept", "back", "save", "leave"].map(part);
const options = [...document.querySelectorAll(".option")];
const { key, percentiles, views } = JSON.parse(part("study").textContent);
const CURRENT = `ksigma ${key}`;

const randomBelow = (count) => Math.floor(Math.random() * count);
const shuffled = (items) =>
  items.map((item) => [Math.random(), item]).sort((a, b) => a[0] - b[0]).map(([, item]) => item);

// One observer's pass through the pictures. It is stored after every change.
let session = null;
let stored = true;

// Each protocol draws a trial, and returns a function that gives the answer if there is one yet.
const PROTOCOLS = {
  slider: {
    instruction: "Move the slider until the outline keeps the edges best, with the least noise.",
    reminder: "Move the slider first.",
    takes: () => true,
    present(view, ranks) {
      // The ends slide by a random number of steps, so that no place on it has one meaning.
      const [slack, last] = [30, view.levels.length - 1];
      const shift = randomBelow(slack + 1);
      const step = () => Math.min(Math.max(slider.valueAsNumber - shift, 0), last);
      const draw = () => reveal(part("revealed").firstChild, view, ranks, step());
      slider.max = last + slack;
      slider.value = shift + randomBelow(last + 1);
      const start = view.levels[step()];
      let moved = false;
      slider.oninput = () => {
        moved = true;
        draw();
      };
      draw();
      return () => moved && { threshold: view.levels[step()], start };
    },
    control: slider,
  },
  percentile: {
    instruction: "Choose the outline that keeps the edges best, with the least noise.",
    reminder: "Choose an outline first.",
    takes: (view) => view.offered.length > 0,
    present(view, ranks) {
      const cuts = shuffled([...view.offered.keys()]);
      options.forEach((option, position) => {
        option.control.checked = false;
        reveal(option.lastChild, view, ranks, view.levels.indexOf(view.offered[cuts[position]]));
      });
      return () => {
        const position = options.findIndex((option) => option.control.checked);
        return position >= 0 && {
          threshold: view.offered[cuts[position]],
          percentile: percentiles[cuts[position]],
          position: position + 1,
          ...Object.fromEntries(percentiles.map((p, cut) => [`p${p}`, view.offered[cut]])),
        };
      };
    },
    control: options[0].control,
  },
};

function store() {
  stored = remember("localStorage", session.key, session);
  remember("sessionStorage", CURRENT, session.key);
}

function showSaving() {
  const { answers, order, file, unsaved } = session;
  const count = `${answers.length} answer${answers.length === 1 ? "" : "s"}`;
  const finished = answers.length === order.length;
  if (finished) {
    status.textContent = unsaved
      ? "That was the last picture. Save your answers."
      : "That was the last picture, and your answers are saved. Thank you.";
  }
  save.classList.toggle("main", finished && unsaved);
  part("saved").textContent =
    file && !unsaved ? `Your browser has downloaded ${count} as ${file}. Send that file back.`
    : stored ? ""
    : "This browser cannot keep your answers. Save them before you close the page.";
}

async function next() {
  const { answers, order } = session;
  const [index, turn] = [answers.length, ++next.turns];
  const [view, protocol] = [views[order[index]], PROTOCOLS[session.protocol]];
  trial.onsubmit = (event) => event.preventDefault();
  const ranks = view && (await unpack(view.ranks, view.width));
  if (turn !== next.turns) return; // an answer was taken back meanwhile
  welcome.hidden = true;
  trial.hidden = accept.hidden = !view;
  back.hidden = save.hidden = index === 0;
  leave.hidden = false;
  leave.textContent = view ? "Pause" : "Next observer";
  showSaving();
  if (!view) return save.focus();

  slider.hidden = part("revealed").hidden = protocol.control !== slider;
  for (const option of options) option.hidden = protocol.control === slider;
  part("instruction").textContent = protocol.instruction;
  showPhotograph(view, part("photograph"));
  const [answer, shown] = [protocol.present(view, ranks), performance.now()];
  const where = `Picture ${index + 1} of ${order.length}, for ${session.observer}.`;
  trial.onsubmit = (event) => {
    event.preventDefault();
    if (!answer()) {
      status.textContent = `${where} ${protocol.reminder}`;
      return protocol.control.focus();
    }
    answers.push({
      observer: session.observer,
      source: view.label,
      ...answer(),
      sigma: view.sigma,
      order: index + 1,
      seconds: Math.round(performance.now() - shown) / 1000,
      protocol: session.protocol,
      // With these two, ksigma keeps only the last answer for a picture, however often it is saved.
      session: session.name,
      answer: ++session.given,
    });
    change();
  };
  status.textContent = where;
  protocol.control.focus();
}
next.turns = 0;

function change() {
  session.unsaved = true;
  store();
  next();
}

welcome.onsubmit = (event) => {
  event.preventDefault();
  const [observer, protocol] = [part("observer").value.trim(), welcome.protocol.value];
  const own = `${CURRENT} ${protocol} ${observer.toLowerCase()}`;
  const earlier = recall("localStorage", own) ?? (session?.key === own ? session : null);
  const done = earlier && earlier.answers.length === earlier.order.length && !earlier.unsaved;
  const question = `${observer} has finished this task. Do it a second time?`;
  session = earlier && !(done && confirm(question)) ? earlier : {
    key: own,
    name: "s" + crypto.getRandomValues(new BigUint64Array(1))[0].toString(36),
    observer,
    protocol,
    order: shuffled([...views.keys()].filter((index) => PROTOCOLS[protocol].takes(views[index]))),
    answers: [],
    given: 0,
  };
  store();
  next();
};

function greet() {
  next.turns++;
  for (const element of [trial, accept, back, save, leave]) element.hidden = true;
  status.textContent = part("saved").textContent = part("observer").value = "";
  remember("sessionStorage", CURRENT, null);
  welcome.hidden = false;
  part("observer").focus();
}

// A spreadsheet runs a cell that starts like a formula, unless an apostrophe goes first.
const cell = (value) =>
  typeof value === "number"
    ? value
    : `"${value.replace(/^[-=+@\t\r\n']/, "'$&").replaceAll('"', '""')}"`;

save.onclick = () => {
  const { answers, observer, protocol } = session;
  const rows = [Object.keys(answers[0]), ...answers.map((row) => Object.values(row).map(cell))];
  const text = "\ufeff" + rows.map((row) => row.join(",") + "\r\n").join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  const name = observer.replace(/[^\p{L}\p{N}]+/gu, "-");
  link.download = session.file = `thresholds-${name}-${protocol}.csv`;
  link.click();
  session.unsaved = false;
  store();
  showSaving();
};

back.onclick = () => {
  session.answers.pop();
  change();
};

const wouldLose = () => !stored && session.unsaved;
leave.onclick = () => {
  if (!wouldLose() || confirm("Your answers are not saved, and may be lost. Leave?")) greet();
};
addEventListener("beforeunload", (event) => wouldLose() && event.preventDefault());

trial.onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  trial.requestSubmit();
};

// A double click or a double tap presses a button once. A key press has a detail of 0.
let pressed = -Infinity;
addEventListener("click", (event) => {
  if (!event.detail || !event.target.closest("button")) return;
  if (event.detail > 1 || event.timeStamp - pressed < 350) {
    event.preventDefault();
    event.stopPropagation();
  }
  pressed = event.timeStamp;
}, { capture: true });

// Where the three maps of no picture differ, only the slider is offered.
document.querySelector("fieldset").hidden = !views.some(PROTOCOLS.percentile.takes);
session = recall("localStorage", recall("sessionStorage", CURRENT));
if (session) next();
else greet();
