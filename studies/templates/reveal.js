// Shared by the explorer and the blind page: a photograph, and its pixels above a threshold.

const levelOf = (view, step) =>
  view.lowest * (view.highest / view.lowest) ** (step / (view.steps - 1));

const stepOf = (view, level) =>
  (view.steps - 1) * Math.log(level / view.lowest) / Math.log(view.highest / view.lowest);

// Each pixel's rank: the number of slider steps whose level it exceeds.
async function ranksOf(view) {
  const packed = Uint8Array.from(atob(view.ranks), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const ranks = new Uint8Array(await new Response(stream).arrayBuffer());
  for (let i = view.width; i < ranks.length; i++) ranks[i] += ranks[i - view.width];
  return ranks;
}

// Show a view. Returns a function that draws a step, and gives the share of pixels revealed.
function present(view, ranks, photograph, canvas) {
  photograph.hidden = !view.photograph;
  if (view.photograph) photograph.src = "data:image/jpeg;base64," + view.photograph;
  canvas.width = view.width;
  canvas.height = view.height;
  const context = canvas.getContext("2d");
  const ink = context.createImageData(view.width, view.height);
  return (step) => {
    let revealed = 0;
    for (let i = 0; i < ranks.length; i++) {
      ink.data[4 * i + 3] = ranks[i] > step ? 255 : 0;
      revealed += ranks[i] > step;
    }
    context.putImageData(ink, 0, 0);
    return revealed / ranks.length;
  };
}
