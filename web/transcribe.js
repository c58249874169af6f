import { transcription } from "./api.js";
import { element, stoppable } from "./parts.js";
import { listen } from "./realtime.js";
import { recordWith } from "./sound.js";
import { Take } from "./take.js";

export function setUp(panel, models) {
  const [drop, input, list, captions, settings] = [".drop", "[type=file]", ".takes", ".captions", ".settings"].map(
    (selector) => panel.querySelector(selector),
  );
  const { language, translate, speakers, live } = settings.elements;
  const activity = stoppable(panel, panel.querySelector(".choose"));
  const waiting = new Set();
  let running;

  const names = new Intl.DisplayNames(["en"], { type: "language" });
  const choices = models.asr.languages.map((code) => element("option", { value: code }, names.of(code)));
  language.append(...choices.sort((a, b) => a.text.localeCompare(b.text)));
  translate.parentElement.hidden = !models.asr.translates;

  async function transcribe(take, signal) {
    const chosen = { language: language.value, translate: translate.checked, speakers: speakers.checked ? "auto" : "" };
    activity.say(`Transcribing ${take.file.name}…`);
    take.setState("running");
    try {
      for await (const event of transcription(take.file, chosen, signal)) {
        if (event.words) take.add(event);
        if (event.subtitles)
          take.setState("done", event.text ? (event.warnings ?? []).join(" — ") : "No speech was found");
      }
    } catch (error) {
      take.setState("stopped", signal.aborted ? "Stopped" : error.message);
      return `${take.file.name}: ${error.message}`;
    }
  }

  /** One at a time. A file that fails holds up no other. */
  async function transcribeWaiting(signal) {
    signal.addEventListener("abort", () => {
      for (const take of waiting) take.setState("stopped", "Stopped");
      waiting.clear();
      running = undefined;
    });
    let failure;
    for (const take of waiting) {
      waiting.delete(take);
      running = take;
      failure = (await transcribe(take, signal)) ?? failure;
      signal.throwIfAborted();
    }
    if (failure) throw new Error(failure);
  }

  function enqueue(take) {
    take.setState("waiting", "Waiting");
    if (running) return waiting.add(take);
    activity.run((signal) => {
      waiting.add(take);
      return transcribeWaiting(signal);
    });
  }

  function addTake(file) {
    const take = new Take(file, {
      onTranscribe: enqueue,
      onRemove: () => waiting.delete(take),
      onError: (message) => activity.say(message, "error"),
    });
    list.append(take.view);
    return take;
  }

  function showCaptions(signal) {
    if (!live.checked) return;
    signal.addEventListener("abort", () => captions.replaceChildren());
    listen("intent=transcription", signal, {
      onOpen: (send) =>
        send({
          type: "session.update",
          session: { audio: { input: { transcription: { language: language.value } } } },
        }),
      "conversation.item.input_audio_transcription.delta": ({ delta }) => captions.append(`${delta} `),
      "conversation.item.input_audio_transcription.failed": ({ error }) => captions.append(`(${error.message}) `),
    }).catch((error) => signal.aborted || captions.append(`(No captions: ${error.message})`));
  }

  const addFiles = (files) => Array.from(files, addTake).forEach(enqueue);
  panel.querySelector(".choose").addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    addFiles(input.files);
    input.value = "";
  });
  for (const name of ["dragover", "dragleave", "drop"]) {
    panel.addEventListener(name, (event) => {
      event.preventDefault();
      drop.classList.toggle("over", name === "dragover");
      if (name === "drop") addFiles(event.dataTransfer.files);
    });
  }
  function onRecording(file, wasStopped) {
    const take = addTake(file);
    take.unsaved.recording = true;
    wasStopped ? take.setState("stopped", "Stopped; the recording is kept") : enqueue(take);
  }
  recordWith(panel.querySelector(".record"), activity, onRecording, showCaptions);
}
