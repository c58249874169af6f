import { samplesIn } from "./api.js";
import { Activity, element, following } from "./parts.js";
import { listen } from "./realtime.js";
import { Player } from "./sound.js";

const MANNER = "Your answers are read aloud. Keep them short, in plain sentences.";

export function setUp(panel) {
  const [orb, log, voices] = [".orb", ".log", ".voices"].map((selector) => panel.querySelector(selector));
  const activity = new Activity(panel.querySelector(".status"), (busy) => {
    orb.textContent = busy ? "Stop" : "Start talking";
    orb.dataset.state = busy ? "waiting" : "idle";
  });

  function show(state, text) {
    orb.dataset.state = state;
    activity.say(text);
  }

  function converse(signal) {
    const lines = new Map();
    const line = (id, className) => {
      if (!lines.has(id)) lines.set(id, log.appendChild(element("p", { className, dir: "auto" })));
      return lines.get(id);
    };
    let isAnswering = false;
    let spokenItem;
    const tell = () => {
      if (player.playing) return show("speaking", "Speaking…");
      isAnswering ? show("waiting", "Thinking…") : show("listening", "Listening…");
    };
    const player = new Player(signal, tell);
    const configure = (send) =>
      send({ type: "session.update", session: { instructions: MANNER, audio: { output: { voice: voices.value } } } });

    return listen("", signal, {
      onOpen(send) {
        configure(send);
        voices.addEventListener("change", () => configure(send), { signal });
        // A new socket is told what was said before Stop.
        for (const { className: role, textContent: text } of log.children)
          send({
            type: "conversation.item.create",
            item: { type: "message", role, content: [{ type: "text", text }] },
          });
        tell();
      },
      "input_audio_buffer.speech_started"(_, send) {
        if (!player.playing) return;
        send({
          type: "conversation.item.truncate",
          item_id: spokenItem,
          content_index: 0,
          audio_end_ms: player.stop(),
        });
      },
      "conversation.item.truncated": ({ item_id }, send) => send({ type: "conversation.item.retrieve", item_id }),
      "conversation.item.retrieved"({ item }) {
        line(item.id, "assistant").textContent = `${item.content[0].transcript}…`;
      },
      "conversation.item.input_audio_transcription.delta": ({ item_id, delta }) =>
        following(log, () => line(item_id, "user").append(delta)),
      "response.output_audio_transcript.delta": ({ item_id, delta }) =>
        following(log, () => line(item_id, "assistant").append(delta)),
      "response.output_audio.delta"({ item_id, delta }) {
        if (item_id !== spokenItem) player.stop();
        spokenItem = item_id;
        player.add(samplesIn(delta));
      },
      "response.created"() {
        isAnswering = true;
        tell();
      },
      "response.done"({ response }) {
        isAnswering = false;
        if (response.status !== "failed") tell();
      },
      "response.output_audio_transcript.done"({ item_id, transcript }) {
        line(item_id, "assistant").textContent = transcript;
      },
      "conversation.item.input_audio_transcription.failed": ({ error }) => activity.say(error.message, "error"),
      error: ({ error }) => activity.say(error.message, "error"),
    });
  }

  orb.addEventListener("click", () => (activity.busy ? activity.stop() : activity.run(converse)));
  panel.addEventListener("keydown", (event) => event.key === "Escape" && activity.stop());
}
