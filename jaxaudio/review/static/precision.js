// Draws what the random sample shows: precision by score, and the threshold to use.

const [LEFT, WIDTH, TOP, HEIGHT] = [28, 288, 6, 106];

export function showPrecision(found, label, wanted) {
  const y = (share) => TOP + HEIGHT * (1 - share);
  const across = (share, kind) => shape("line", { x1: LEFT, x2: LEFT + WIDTH, y1: y(share), y2: y(share), class: kind });
  const shapes = [0, 0.5, 1].flatMap((share) => [
    across(share, "rule"),
    shape("text", { x: 12, y: y(share) + 3 }, share),
  ]);
  shapes.push(across(wanted, "wanted"), shape("text", { x: 12, y: y(0) + 15 }, "from"), shape("text", { x: 12, y: y(0) + 29 }, "n"));
  found.within.forEach((own, place) => {
    const x = LEFT + (WIDTH * (place + 0.5)) / found.within.length;
    if (own.sampled) shapes.push(shape("line", { x1: x, x2: x, y1: y(own.low), y2: y(own.high), class: "interval" }));
    if (own.precision !== null) shapes.push(shape("circle", { cx: x, cy: y(own.precision), r: 3.5 }));
    shapes.push(shape("text", { x, y: y(0) + 15 }, own.score), shape("text", { x, y: y(0) + 29 }, own.sampled));
  });
  document.querySelector("#precision").replaceChildren(...shapes);
  document.querySelector("#counts").textContent = `${found.reviewed} reviewed, ${found.confirmed} yes`;
  document.querySelector("#threshold").replaceChildren(...advice(found, wanted).map(paragraph));
}

function advice(found, wanted) {
  const from = (score) => found.upwards.find((own) => own.score === score);
  const figures = ({ precision, low, high, rows }) =>
    `${rows.toLocaleString()} in the table, with a precision of ${precision.toFixed(2)} ` +
    `(95% interval ${low.toFixed(2)} to ${high.toFixed(2)})`;
  const said = [];
  if (found.likely !== null) {
    said.push(`From a score of ${found.likely}: ${figures(from(found.likely))}.`);
    said.push(
      found.certain === null
        ? `No threshold is sure to reach ${wanted} yet.`
        : `From ${found.certain}, the whole interval reaches ${wanted}.`,
    );
  } else if (found.upwards[0].precision === null) {
    said.push("To find the threshold, give verdicts in Measure until each range has one.");
  } else {
    said.push(`No threshold reaches that so far. In all: ${figures(found.upwards[0])}.`);
  }
  if (found.left_out) said.push(`The sample lacks ${found.left_out} detections that were added or passed over.`);
  return said;
}

function paragraph(text) {
  return Object.assign(document.createElement("p"), { textContent: text });
}

function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}
