import { completion } from "./api.js";
import { answerView, questionView } from "./messages.js";
import { composer, following } from "./parts.js";

const STORE = "gloam-chat";

export function setUp(panel, models) {
  const [log, effort, system] = [".log", ".effort", ".system textarea"].map((selector) =>
    panel.querySelector(selector),
  );
  const kept = JSON.parse(localStorage.getItem(STORE) ?? "{}");
  const messages = [];
  effort.hidden = !models.chat.reasons;
  system.value = kept.system ?? "";

  const save = () => localStorage.setItem(STORE, JSON.stringify({ system: system.value, messages }));

  function keepFirst(count) {
    messages.length = count;
    while (log.children.length > count) log.lastChild.remove();
  }

  /** Returns the function that redraws an answer. */
  function add(message) {
    const index = messages.push(message) - 1;
    const again = (from, question) => activity.run((signal) => ask(question, from, signal));
    const { view, update } =
      message.role === "user"
        ? { view: questionView(message, (question) => again(index, question)) }
        : answerView(message, () => again(index - 1, messages[index - 1].content));
    following(log, () => log.append(view));
    return update;
  }

  /** Replaces the messages from one on. A turn that gets no answer leaves them as they were. */
  async function ask(question, from, signal) {
    const replaced = messages.slice(from);
    keepFirst(from);
    add({ role: "user", content: question });
    const opening = system.value.trim() ? [{ role: "system", content: system.value }] : [];
    const request = {
      messages: [...opening, ...messages.map(({ role, content }) => ({ role, content }))],
      ...(models.chat.reasons && { reasoning_effort: effort.control.value }),
      // A greedy model would only repeat itself.
      ...(replaced[0]?.content === question && { temperature: 0.8 }),
    };
    const answer = { role: "assistant", content: "", reasoning: "" };
    const update = add(answer);
    const restore = () => {
      if (answer.content || answer.reasoning || messages.at(-1) !== answer) return;
      keepFirst(from);
      replaced.forEach(add);
    };
    signal.addEventListener("abort", restore);
    activity.say("Thinking…");
    try {
      for await (const { delta, finish_reason } of completion(request, signal)) {
        answer.content += delta.content ?? "";
        answer.reasoning += delta.reasoning_content ?? "";
        answer.isCutOff = finish_reason === "length";
        if (delta.content) activity.say("Writing…");
        update();
      }
    } finally {
      restore();
      save();
    }
  }

  const activity = composer(panel, async (text, signal) => {
    const question = text.value;
    text.value = "";
    try {
      await ask(question, messages.length, signal);
    } catch (error) {
      if (!signal.aborted) text.value ||= question;
      throw error;
    }
  });

  kept.messages?.forEach(add);
  system.addEventListener("input", save);
  addEventListener("pagehide", () => {
    if (!activity.busy) return;
    activity.stop();
    save();
  });
  panel.querySelector(".clear").addEventListener("click", () => {
    activity.stop();
    keepFirst(0);
    save();
  });
}
