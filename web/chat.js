import { Conversation } from "./conversation.js";
import { composer } from "./parts.js";

export function setUp(panel, models) {
  const log = panel.querySelector(".log");
  const effort = panel.querySelector(".effort");
  effort.hidden = !models.chat.reasons;
  let conversation = new Conversation(log);

  const activity = composer(panel, async (text, signal) => {
    const question = text.value;
    const settings = models.chat.reasons ? { reasoning_effort: effort.control.value } : {};
    text.value = "";
    activity.say("Thinking…");
    try {
      for await (const _ of conversation.ask(question, settings, signal)) activity.say("Writing…");
    } catch (error) {
      if (!signal.aborted) text.value ||= question;
      throw error;
    }
  });

  panel.querySelector(".clear").addEventListener("click", () => {
    activity.stop();
    log.replaceChildren();
    conversation = new Conversation(log);
  });
}
