import { transcription } from "./api.js";
import { element, pointAt, stoppable } from "./parts.js";
import { outlineOf, recordWith } from "./sound.js";

const BARS = 96;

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

export function setUp(panel) {
  const [drop, input, result, canvas, audio, list, downloads] = [
    ".drop",
    "input",
    ".result",
    "canvas",
    "audio",
    ".segments",
    ".downloads",
  ].map((selector) => panel.querySelector(selector));
  const activity = stoppable(panel, panel.querySelector(".choose"));
  let take = { segments: [] };

  function refresh() {
    const now = audio.currentTime + 0.01;
    canvas.hidden = !take.outline;
    if (take.outline)
      draw(canvas, take.outline, audio.currentTime, take.done ? Infinity : (take.segments.at(-1)?.end ?? 0));
    for (const { start, end, button } of take.segments) button.ariaCurrent = String(start <= now && now < end);
  }

  function playFrom(seconds) {
    audio.currentTime = seconds;
    audio.play().catch(() => activity.say("This browser cannot play the file", "error"));
  }

  function offer(name, files) {
    for (const [extension, text] of Object.entries(files)) {
      const link = element("a", { className: "button", download: `${name}.${extension}` }, extension.toUpperCase());
      pointAt(link, "href", new Blob([text]));
      downloads.append(link);
    }
  }

  function transcribe(file) {
    const mine = { segments: [] };
    take = mine;
    list.replaceChildren();
    downloads.replaceChildren();
    pointAt(audio, "src", file);
    // The server reads formats that the browser does not, and those go without a waveform.
    outlineOf(file, BARS)
      .then(
        (outline) => Object.assign(mine, { outline }),
        () => {},
      )
      .then(refresh);
    activity.run(async (signal) => {
      activity.say(`Transcribing ${file.name}…`);
      result.hidden = false;
      for await (const { delta, start, end, text, subtitles } of transcription(file, signal)) {
        if (subtitles) {
          mine.done = true;
          if (text) offer(file.name.replace(/\.\w+$/, ""), { ...subtitles, txt: `${text}\n` });
        } else {
          const button = element(
            "button",
            { type: "button" },
            element("time", {}, clock(start)),
            element("span", { dir: "auto" }, delta.trim()),
          );
          button.addEventListener("click", () => playFrom(start));
          mine.segments.push({ start, end, button });
          list.append(element("li", {}, button));
        }
        refresh();
      }
      return mine.segments.length ? file.name : `No speech was found in ${file.name}`;
    });
  }

  panel.querySelector(".choose").addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    if (input.files.length) transcribe(input.files[0]);
    input.value = "";
  });
  for (const name of ["dragover", "dragleave", "drop"]) {
    panel.addEventListener(name, (event) => {
      event.preventDefault();
      drop.classList.toggle("over", name === "dragover");
      if (name === "drop" && event.dataTransfer.files.length) transcribe(event.dataTransfer.files[0]);
    });
  }
  recordWith(panel.querySelector(".record"), activity, transcribe);
  canvas.addEventListener("click", (event) => playFrom((event.offsetX / canvas.clientWidth) * take.outline.seconds));
  audio.addEventListener("timeupdate", refresh);
  new ResizeObserver(refresh).observe(result);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
}
