// Plays the frames that the hub's life engine chose.

import { request } from "./api.js";

const stillness = matchMedia("(prefers-reduced-motion: reduce)");

export class Player {
  #sheet;
  #revision;
  #playing;
  #timer;

  /** With `restAfter`, the pet holds still that many milliseconds into each scene. */
  constructor(canvas, restAfter = Infinity) {
    this.canvas = canvas;
    this.restAfter = restAfter;
  }

  async play({ pet, track, animation }) {
    const wanted = JSON.stringify([pet, track]);
    if (this.#playing === wanted) return;
    this.#playing = wanted;
    const sheet = pet.revision === this.#revision ? this.#sheet : await loadSheet();
    if (this.#playing !== wanted) return;
    if (!sheet) return this.stop();
    [this.#sheet, this.#revision] = [sheet, pet.revision];
    Object.assign(this.canvas.dataset, { pet: pet.id, animation });
    this.#show(pet.grid, track, 0, 0);
  }

  stop() {
    clearTimeout(this.#timer);
    this.#playing = null;
  }

  #show(grid, track, step, elapsed) {
    const resting = elapsed >= this.restAfter || stillness.matches;
    const [index, ms] = track.frames[resting ? 0 : step];
    const [width, height] = [this.#sheet.width / grid.columns, this.#sheet.height / grid.rows];
    const [x, y] = [(index % grid.columns) * width, Math.floor(index / grid.columns) * height];
    // Setting the size also clears the canvas.
    Object.assign(this.canvas, { width, height });
    this.canvas.getContext("2d").drawImage(this.#sheet, -x, -y);
    clearTimeout(this.#timer);
    if (resting) return;
    const next = step + 1 < track.frames.length ? step + 1 : track.loop;
    this.#timer = setTimeout(() => this.#show(grid, track, next, elapsed + ms), ms);
  }
}

/** Fetched, because an image element cannot send the token. */
async function loadSheet() {
  try {
    return await createImageBitmap(await (await request("pet/sheet")).blob());
  } catch {
    return null;
  }
}
