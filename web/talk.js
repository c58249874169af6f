import { speech, transcription } from "./api.js";
import { Conversation } from "./conversation.js";
import { Activity } from "./parts.js";
import { Player, recordUntilClick } from "./sound.js";

const MANNER = { role: "system", content: "Your answers are read aloud. Keep them short, in plain sentences." };
const SENTENCES = new Intl.Segmenter(undefined, { granularity: "sentence" });
const ABBREVIATION = /\b(?:Mrs?|Ms|Dr|Prof|St|\p{Lu}|\d{1,2})\.\s*$/u;

/** Each sentence, once the next has begun. */
async function* sentencesOf(texts) {
  let rest = "";
  for await (const text of texts) {
    const parts = Array.from(SENTENCES.segment(rest + text), ({ segment }) => segment);
    rest = "";
    for (const [index, part] of parts.entries()) {
      rest += part;
      if (index === parts.length - 1 || ABBREVIATION.test(rest)) continue;
      yield rest;
      rest = "";
    }
  }
  yield rest;
}

export function setUp(panel, models) {
  const orb = panel.querySelector(".orb");
  const conversation = new Conversation(panel.querySelector(".log"), MANNER);
  const settings = models.chat.reasons ? { reasoning_effort: "none" } : {};
  const activity = new Activity(panel.querySelector(".status"), (busy) => {
    orb.textContent = busy ? "Stop" : "Start talking";
    orb.dataset.state = busy ? "listening" : "idle";
  });

  function show(state, text) {
    orb.dataset.state = state;
    activity.say(text);
  }

  /** Sentences are synthesised in turn, while later ones are written and earlier ones play. */
  async function answer(question, signal) {
    let unspoken = 0;
    const tell = () => {
      if (player.playing) return show("speaking", "Speaking…");
      show("waiting", unspoken ? "Waiting for the voice…" : "Thinking…");
    };
    const player = new Player(signal, tell);
    let spoken = Promise.resolve();
    let failure;
    tell();
    for await (const sentence of sentencesOf(conversation.ask(question, settings, signal))) {
      if (failure) break;
      if (!/[\p{L}0-9]/u.test(sentence)) continue;
      unspoken++;
      tell();
      spoken = spoken
        .then(async () => {
          for await (const samples of speech(sentence, panel.querySelector(".voices").value, signal))
            player.add(samples);
          unspoken--;
        })
        .catch((error) => {
          failure ??= error;
        });
    }
    await spoken;
    if (failure) throw failure;
    await player.finish();
  }

  async function takeTurn(signal) {
    const recording = await recordUntilClick(orb, activity, signal);
    orb.textContent = "Stop";
    show("waiting", "Transcribing…");
    let question;
    for await (const { text } of transcription(recording, signal)) question = text;
    return question ? answer(question, signal) : "No speech was heard";
  }

  orb.addEventListener("click", () => {
    if (orb.textContent === "Finish") return;
    activity.busy ? activity.stop() : activity.run(takeTurn);
  });
  panel.addEventListener("keydown", (event) => event.key === "Escape" && activity.stop());
}
