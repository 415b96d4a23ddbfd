// The page's only way to the server.

export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function ask(name, question = {}) {
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(question),
  };
  const stopped = "The server has stopped. Run jaxaudio review again, and use the page that it opens.";
  const response = await fetch(`api/${name}`, request).catch(() => {
    throw new Failure(stopped, 0);
  });
  if (response.ok) return response.json();
  const said = await response.json().catch(() => ({}));
  const otherwise = response.status === 404 ? stopped : "That failed. The terminal says why.";
  throw new Failure(said.error ?? otherwise, response.status);
}

const MOST_CLIPS = 60;
const clips = new Map();

// Returns a row's picture and sound. Asking early makes it ready when its turn comes.
export function clipOf(row) {
  const clip = clips.get(row) ?? ask("clip", { row });
  clip.catch(() => clips.delete(row));
  clips.delete(row);
  clips.set(row, clip);
  if (clips.size > MOST_CLIPS) clips.delete(clips.keys().next().value);
  return clip;
}
