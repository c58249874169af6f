// One recording on the page: its player, its waveform, and its transcript, which can be corrected.

import { call } from "./api.js";
import { button, download, element, pointAt } from "./parts.js";
import { outlineOf } from "./sound.js";

const BARS = 96;
const LARGEST_OUTLINED = 100e6; // Bytes. The browser has to decode all of a file at once.
const WORD = /\s*(?:[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}]\p{P}*|[^\s\p{sc=Han}\p{sc=Hira}\p{sc=Kana}]+)/gu;

function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

/** Bars are strongest where they have been played, and faintest where they have yet to be transcribed. */
function draw(canvas, { levels, seconds }, played, transcribed) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  const step = canvas.width / BARS;
  pen.fillStyle = getComputedStyle(canvas).color;
  levels.forEach((level, index) => {
    const time = (index / BARS) * seconds;
    const height = Math.max(level * canvas.height, 2);
    pen.globalAlpha = time < played ? 1 : time < transcribed ? 0.55 : 0.2;
    pen.fillRect(index * step, (canvas.height - height) / 2, step * 0.6, height);
  });
}

/** The words of a corrected text. Those before and after the change keep their times, and the rest share its span. */
function retimed({ words: old, start, end }, text) {
  const words = text.trim().replace(/\s+/g, " ").match(WORD) ?? [];
  const most = Math.min(old.length, words.length);
  let head = 0;
  let tail = 0;
  while (head < most && (old.length === words.length || old[head].word === words[head])) head++;
  while (head + tail < most && old.at(-1 - tail).word === words.at(-1 - tail)) tail++;
  const from = old[head - 1]?.end ?? start;
  const step = Math.max((tail ? old.at(-tail).start : end) - from, 0) / (words.length - head - tail);
  return words.map((word, index) => {
    if (index < head) return { ...old[index], word };
    if (index >= words.length - tail) return { ...old.at(index - words.length), word };
    return { word, start: from + (index - head) * step, end: from + (index - head + 1) * step };
  });
}

export class Take {
  view = document.querySelector("template").content.firstElementChild.cloneNode(true);
  #segments = [];
  #outline;
  #isDone = false;
  #media;
  #marked = [];
  /** Whether it holds what exists nowhere else. */
  unsaved = { recording: false, corrections: false };

  constructor(file, { onTranscribe, onRemove, onError }) {
    this.file = file;
    this.onError = onError;
    this.#part("h3").textContent = file.name;
    this.#media = this.#part("video");
    pointAt(this.#media, "src", file);
    this.#media.addEventListener("loadedmetadata", () =>
      this.#media.classList.toggle("picture", this.#media.videoWidth > 0),
    );
    this.#media.addEventListener("timeupdate", () => this.#refresh());
    this.#media.addEventListener("play", () => this.#follow());
    // The server reads formats that the browser does not, and those go without a waveform.
    if (file.size < LARGEST_OUTLINED) {
      outlineOf(file, BARS).then(
        (outline) => {
          this.#outline = outline;
          this.#refresh();
        },
        () => {},
      );
    }
    const canvas = this.#part("canvas");
    canvas.addEventListener("click", ({ offsetX }) =>
      this.#playFrom((offsetX / canvas.clientWidth) * this.#outline.seconds),
    );
    new ResizeObserver(() => this.#refresh()).observe(this.view);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#refresh());
    this.#part(".export").addEventListener("click", () => this.#export().catch((error) => onError(error.message)));
    this.#part(".save").addEventListener("click", () => {
      download(file.name, file);
      this.unsaved.recording = false;
    });
    this.#part(".again").addEventListener("click", () => {
      if (!this.unsaved.corrections || confirm("Replace your corrections with a new transcript?")) onTranscribe(this);
    });
    addEventListener("beforeunload", (event) => this.view.isConnected && this.#isUnsaved() && event.preventDefault());
    this.#part(".remove").addEventListener("click", () => {
      if (this.#isUnsaved() && !confirm("This has not been saved. Remove it?")) return;
      URL.revokeObjectURL(this.#media.src);
      this.view.remove();
      onRemove(this);
    });
  }

  #isUnsaved() {
    return this.unsaved.recording || this.unsaved.corrections;
  }

  #part(selector) {
    return this.view.querySelector(selector);
  }

  /** It is waiting, running, stopped or done. */
  setState(state, note = "") {
    this.view.dataset.state = state;
    this.#part(".note").textContent = note;
    this.#isDone = state === "done";
    if (state === "running") {
      this.#segments = [];
      this.unsaved.corrections = false;
      this.#part(".segments").replaceChildren();
      this.#part("progress").removeAttribute("value");
    }
    this.#part(".exports").hidden = this.#segments.length === 0;
    this.#refresh();
  }

  add({ start, end, words, speaker, language }) {
    const segment = { start, end, words, speaker, language };
    const text = element("span", {
      className: "text",
      dir: "auto",
      contentEditable: "plaintext-only",
      role: "textbox",
    });
    text.ariaLabel = `Text at ${clock(start)}`;
    const showWords = () => text.replaceChildren(...segment.words.map(({ word }) => element("span", {}, word)));
    let corrected;
    text.addEventListener("input", () => {
      corrected = text.textContent;
      this.unsaved.corrections = true;
    });
    text.addEventListener("blur", () => {
      if (corrected === undefined) return;
      segment.words = retimed(segment, corrected);
      corrected = undefined;
      showWords();
    });
    showWords();
    const play = button(clock(start), () => this.#playFrom(start), {
      className: "time",
      ariaLabel: `Play from ${clock(start)}`,
    });
    const row = element("li", {}, play, ...(speaker ? [element("b", { className: "speaker" }, speaker)] : []), text);
    this.#segments.push({ segment, row, text });
    this.#part(".segments").append(row);
    const seconds = this.#outline?.seconds ?? this.#media.duration;
    if (Number.isFinite(seconds)) this.#part("progress").value = end / seconds;
    this.#refresh();
  }

  #follow() {
    this.#mark();
    if (!this.#media.paused) requestAnimationFrame(() => this.#follow());
  }

  #mark() {
    const now = this.#media.currentTime + 0.01;
    const isNow = ({ start, end }) => start <= now && now < end;
    const current = this.#segments.find(({ segment }) => isNow(segment));
    const marked = [current?.row, current?.text.children[current.segment.words.findIndex(isNow)]].filter(Boolean);
    for (const part of this.#marked) part.ariaCurrent = marked.includes(part) ? "true" : null;
    for (const part of marked) part.ariaCurrent = "true";
    this.#marked = marked;
  }

  #refresh() {
    const canvas = this.#part("canvas");
    const transcribed = this.#isDone ? Infinity : (this.#segments.at(-1)?.segment.end ?? 0);
    canvas.hidden = !this.#outline;
    if (this.#outline) draw(canvas, this.#outline, this.#media.currentTime, transcribed);
    this.#mark();
  }

  #playFrom(seconds) {
    this.#media.currentTime = seconds;
    this.#media.play().catch(() => this.onError("This browser cannot play the file"));
  }

  async #export() {
    const { value: format, dataset } = this.#part("select").selectedOptions[0];
    const segments = this.#segments.map(({ segment }) => segment);
    const request = { format, segments, file_name: this.file.name, duration: this.#outline?.seconds };
    const name = `${this.file.name.replace(/\.\w+$/, "")}.${dataset.extension ?? format}`;
    download(name, new Blob([await (await call("transcripts", request)).arrayBuffer()]));
    this.unsaved.corrections = false;
  }
}
