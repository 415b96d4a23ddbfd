// One detection: its spectrogram, bounds that can be dragged, its caption and its sound.
// The user's text only ever goes into `textContent`.

const player = new Audio();
player.preservesPitch = false;
let playing = null;

function kindOf(truth, label) {
  if (!truth) return "";
  return new Map([["background", "no"], ["unsure", "unsure"], [label, "yes"]]).get(truth) ?? "other";
}

export class Card {
  constructor(item, clip) {
    this.element = document.querySelector("#card").content.firstElementChild.cloneNode(true);
    this.update(item);
    this.loaded = clip.then(
      (own) => this.#draw(own),
      (error) => (this.#part("fault").textContent = error.message),
    );
    for (const edge of this.element.querySelectorAll("[data-edge]")) {
      edge.onpointerdown = (event) => edge.setPointerCapture(event.pointerId);
      edge.onpointermove = (event) => {
        if (edge.hasPointerCapture(event.pointerId)) this.#drag(Number(edge.dataset.edge), event);
      };
    }
  }

  update(item) {
    this.item = item;
    this.bounds = item.bounds ?? this.clip?.bounds.slice();
    const kind = kindOf(item.truth, item.label);
    this.element.classList.remove("yes", "no", "unsure", "other");
    if (kind) this.element.classList.add(kind);
    this.element.dataset.row = item.row;
    const said = { "": `${item.label}?`, yes: `✓ ${item.label}`, no: "✗ no", unsure: "? unsure" };
    this.#part("said").textContent = said[kind] ?? `→ ${item.truth}`;
    this.#part("score").textContent = item.score?.toFixed(2);
    this.#part("path").textContent = item.path;
    if (this.clip) this.#placeBox();
  }

  // Resolves to false if the browser wants a key or a click before it makes any sound.
  async play(atTrueSpeed = false) {
    playing?.element.classList.remove("playing");
    playing = this;
    await this.loaded;
    if (playing !== this || !this.clip) return true;
    const { sound, speed, from_s, to_s } = this.clip;
    // It starts just before the detection, so that there is no wait.
    const [start, end] = this.bounds;
    const lead = Math.max(start - from_s - Math.max(0.3 * (end - start), 0.15 * speed), 0);
    player.src = sound;
    player.currentTime = lead / speed;
    player.playbackRate = atTrueSpeed ? Math.min(Math.max(1 / speed, 1 / 16), 16) : 1;
    const follow = () => {
      const isOn = playing === this && !player.paused;
      this.element.classList.toggle("playing", isOn);
      this.#part("playhead").style.left = percent((player.currentTime * speed) / (to_s - from_s));
      if (isOn) requestAnimationFrame(follow);
    };
    return player.play().then(
      () => (follow(), true),
      (error) => error.name !== "NotAllowedError",
    );
  }

  #part(name) {
    return this.element.querySelector(`.${name}`);
  }

  #draw(clip) {
    this.clip = clip;
    this.bounds ??= clip.bounds.slice();
    this.element.querySelector("img").src = clip.picture;
    this.#part("where").textContent = [this.item.site, clip.time].filter(Boolean).join(" · ");
    if (clip.speed !== 1) {
      const words = clip.speed > 1 ? `${clip.speed}× faster` : `${Math.round(1 / clip.speed)}× slower`;
      this.#part("speed").textContent = `Played ${words}`;
    }
    const hertz = (hz) => (clip.top_hz > 2000 ? `${hz / 1000} kHz` : `${hz} Hz`);
    this.#part("ticks").replaceChildren(
      ...ticks(0, clip.top_hz, 4, "hz", "bottom", hertz),
      ...ticks(clip.from_s, clip.to_s, 5, "s", "left", (seconds) => `${seconds} s`),
    );
    this.#placeBox();
    this.element.classList.add("ready");
  }

  #placeBox() {
    const { from_s, to_s, top_hz } = this.clip;
    const [start, end, low, high] = this.bounds;
    Object.assign(this.#part("box").style, {
      left: percent((start - from_s) / (to_s - from_s)),
      right: percent((to_s - end) / (to_s - from_s)),
      bottom: percent((low ?? 0) / top_hz),
      top: percent(1 - (high ?? top_hz) / top_hz),
    });
  }

  // The edges are numbered as the bounds are: start, end, low and high.
  #drag(edge, event) {
    const { from_s, to_s, top_hz } = this.clip;
    const area = this.#part("plot").getBoundingClientRect();
    const isTime = edge < 2;
    if (!isTime) this.bounds.splice(2, 2, this.bounds[2] ?? 0, this.bounds[3] ?? top_hz);
    const [first, reach] = isTime ? [from_s, to_s - from_s] : [0, top_hz];
    const share = isTime ? (event.x - area.left) / area.width : (area.bottom - event.y) / area.height;
    const [value, other] = [first + reach * clamp(share), this.bounds[edge ^ 1]];
    const least = reach / 200;
    this.bounds[edge] = edge % 2 ? Math.max(value, other + least) : Math.max(Math.min(value, other - least), 0);
    this.#placeBox();
  }
}

const clamp = (share) => Math.min(Math.max(share, 0), 1);
const percent = (share) => `${100 * clamp(share)}%`;

function ticks(first, last, about, kind, side, words) {
  const power = 10 ** Math.floor(Math.log10((last - first) / about));
  const step = power * [1, 2, 5, 10].find((times) => (last - first) / (times * power) <= 1.3 * about);
  const found = [];
  for (let turn = Math.floor(first / step) + 1; turn * step < last - (last - first) / 12; turn++) {
    const tick = document.createElement("span");
    tick.className = kind;
    tick.textContent = words(Number((turn * step).toPrecision(10)));
    tick.style[side] = percent((turn * step - first) / (last - first));
    found.push(tick);
  }
  return found;
}
