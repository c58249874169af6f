// What the panels are made of. Text enters the page only as text, or as the HTML that the server makes of Markdown.

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(label, onClick, properties = {}) {
  const made = element("button", { type: "button", className: "quiet", ...properties }, label);
  made.addEventListener("click", onClick);
  return made;
}

export function download(name, blob) {
  const link = element("a", { download: name, href: URL.createObjectURL(blob) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Changes a log, and follows its text down unless the reader has scrolled away from the end. */
export function following(log, change) {
  const page = document.documentElement;
  const follows = log.checkVisibility() && page.scrollHeight - page.scrollTop - page.clientHeight < 80;
  change();
  if (follows) page.scrollTop = page.scrollHeight;
}

/** Points a link or a player at a blob, and frees the one before. */
export function pointAt(target, property, blob) {
  URL.revokeObjectURL(target[property]);
  target[property] = URL.createObjectURL(blob);
}

/** One piece of work at a time, and the line that tells of it. */
export class Activity {
  #controller;

  constructor(status, onChange = () => {}) {
    this.status = status;
    this.onChange = onChange;
  }

  get busy() {
    return Boolean(this.#controller);
  }

  say(text, kind = "busy") {
    this.status.textContent = text;
    this.status.dataset.kind = kind;
  }

  /** Stops any earlier work. `work` gets an abort signal, and may return a last word. */
  async run(work) {
    this.stop();
    const controller = new AbortController();
    this.#controller = controller;
    this.onChange(true);
    const [text, kind] = await work(controller.signal).then(
      (word) => [word ?? "", "done"],
      (error) => [error.message, "error"],
    );
    if (this.#controller !== controller) return;
    this.stop();
    this.say(text, kind);
  }

  stop() {
    this.#controller?.abort();
    this.#controller = undefined;
    this.say("", "done");
    this.onChange(false);
  }
}

/** A panel's activity, which its Stop button and Escape end. The focus then goes to `home`. */
export function stoppable(panel, home) {
  const stop = panel.querySelector(".stop");
  const activity = new Activity(panel.querySelector(".status"), (busy) => {
    if (document.activeElement === stop) home.focus();
    stop.hidden = !busy;
  });
  stop.addEventListener("click", () => activity.stop());
  panel.addEventListener("keydown", (event) => event.key === "Escape" && activity.stop());
  return activity;
}

/** A form with a text area, in which Enter sends. */
export function composer(panel, send) {
  const form = panel.querySelector(".composer");
  const text = form.querySelector("textarea");
  const activity = stoppable(panel, text);
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (text.value.trim()) activity.run((signal) => send(text, signal));
  });
  return activity;
}
