import { completion } from "./api.js";
import { element } from "./parts.js";

/** The messages so far, and the log that shows them. */
export class Conversation {
  constructor(log, ...opening) {
    this.log = log;
    this.messages = opening;
  }

  /** Yields the answer's text as it comes. A turn that gets no answer leaves no trace. */
  async *ask(question, settings, signal) {
    const reasoning = element("p");
    const content = element("p", { dir: "auto" });
    const folded = element("details", { hidden: true }, element("summary", {}, "Reasoning"), reasoning);
    const turn = [
      element("p", { className: "user", dir: "auto" }, question),
      element("div", { className: "assistant" }, folded, content),
    ];
    const answer = { role: "assistant", content: "" };
    const asked = { role: "user", content: question };
    const messages = [...this.messages, asked];
    this.messages.push(asked, answer);
    this.#show(() => this.log.append(...turn));
    try {
      for await (const { delta, finish_reason } of completion({ ...settings, messages }, signal)) {
        this.#show(() => {
          folded.hidden &&= !delta.reasoning_content;
          reasoning.append(delta.reasoning_content ?? "");
          content.append(delta.content ?? "", finish_reason === "length" ? " […]" : "");
        });
        answer.content += delta.content ?? "";
        if (delta.content) yield delta.content;
      }
    } finally {
      if (!content.textContent && folded.hidden) {
        for (const part of turn) part.remove();
        this.messages = this.messages.filter((message) => message !== asked && message !== answer);
      }
    }
  }

  /** Follows the text down, unless the reader has scrolled away from its end. */
  #show(change) {
    const page = document.documentElement;
    const follows = this.log.checkVisibility() && page.scrollHeight - page.scrollTop - page.clientHeight < 80;
    change();
    if (follows) page.scrollTop = page.scrollHeight;
  }
}
