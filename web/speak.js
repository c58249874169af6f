import { call, speech } from "./api.js";
import { Activity, composer, element, pointAt } from "./parts.js";
import { Player, recordWith, wavOf } from "./sound.js";

async function listVoices(chosen) {
  const { voices } = await (await call("audio/voices")).json();
  for (const select of document.querySelectorAll(".voices")) {
    select.replaceChildren(
      ...voices.map((name) => element("option", { value: name, selected: name === chosen }, name)),
    );
  }
}

function setUpNewVoice(form, canTranscribe) {
  const activity = new Activity(form.querySelector(".status"));
  form.elements.ref_text.required = !canTranscribe;
  form.elements.ref_text.placeholder = canTranscribe ? "Leave empty to have them transcribed" : "";
  recordWith(form.querySelector(".record"), activity, (file) => {
    const chosen = new DataTransfer();
    chosen.items.add(file);
    form.elements.audio_sample.files = chosen.files;
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    activity.run(async (signal) => {
      activity.say("Saving…");
      const { voice, warnings } = await (await call("audio/voices", new FormData(form), signal)).json();
      await listVoices(voice.name);
      form.reset();
      return [`Saved ${voice.name}, who says “${voice.ref_text}”`, ...warnings].join(" — ");
    });
  });
}

export async function setUp(panel, models) {
  const take = panel.querySelector(".take");
  const activity = composer(panel, async (text, signal) => {
    const waiting = "Waiting for the voice…";
    const player = new Player(signal, (playing) => activity.say(playing ? "Speaking…" : waiting));
    const pieces = [];
    take.querySelector("audio").pause();
    activity.say(waiting);
    for await (const samples of speech(text.value, panel.querySelector(".voices").value, signal)) {
      pieces.push(samples);
      player.add(samples);
    }
    pointAt(take.querySelector("audio"), "src", wavOf(pieces));
    take.querySelector("a").href = take.querySelector("audio").src;
    take.hidden = false;
    await player.finish();
  });
  panel.querySelector("details").hidden = !models.tts.clones;
  setUpNewVoice(panel.querySelector(".new-voice"), Boolean(models.asr));
  await listVoices("default");
}
