// How a chat's messages look.

import { call } from "./api.js";
import { button, element, following } from "./parts.js";

const RENDER_INTERVAL = 200;

function copyButton(text, label = "Copy") {
  const copy = button(label, async () => {
    await navigator.clipboard.writeText(text());
    copy.textContent = "Copied";
    setTimeout(() => copy.replaceChildren(label), 1500);
  });
  copy.hidden = !navigator.clipboard;
  return copy;
}

export function questionView(message, onEdit) {
  const text = element("p", { className: "user", dir: "auto" }, message.content);
  const view = element("div", { className: "question" });
  const show = () => view.replaceChildren(text, element("div", { className: "row" }, button("Edit", edit)));
  function edit() {
    const draft = element("textarea", { value: message.content, rows: 3, ariaLabel: "Edited message" });
    const resend = button("Send again", () => draft.value.trim() && onEdit(draft.value), { className: "primary" });
    view.replaceChildren(draft, element("div", { className: "row" }, button("Cancel", show), resend));
    draft.focus();
  }
  show();
  return view;
}

/** Gives the element, and a function that brings it up to date with the message. */
export function answerView(message, onRegenerate) {
  const reasoning = element("p");
  const folded = element("details", {}, element("summary", {}, "Reasoning"), reasoning);
  const content = element("div", { className: "markdown", dir: "auto" });
  const actions = element(
    "div",
    { className: "row" },
    copyButton(() => message.content),
    button("Regenerate", onRegenerate),
  );
  const view = element("div", { className: "assistant" }, folded, content, actions);
  const text = () => message.content + (message.isCutOff ? " […]" : "");
  let shown = "";
  let isRendering = false;

  function show(html) {
    if (html === undefined) return content.replaceChildren(element("p", { className: "plain" }, shown));
    content.innerHTML = html;
    for (const link of content.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
    for (const code of content.querySelectorAll("pre")) code.after(copyButton(() => code.textContent, "Copy code"));
  }

  async function update() {
    following(view, () => {
      folded.hidden = !message.reasoning;
      reasoning.textContent = message.reasoning;
    });
    if (isRendering) return;
    for (isRendering = true; shown !== text(); await new Promise((resolve) => setTimeout(resolve, RENDER_INTERVAL))) {
      shown = text();
      const { html } = await call("markdown", { text: shown }).then(
        (response) => response.json(),
        () => ({}),
      );
      following(view, () => show(html));
    }
    isRendering = false;
  }

  update();
  return { view, update };
}
