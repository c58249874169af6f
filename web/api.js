// The server's API. Paths are relative, so that the page also works behind a proxy's prefix.

const KEY = "gloam-api-key";

function askForKey() {
  const dialog = document.querySelector("dialog");
  const input = dialog.querySelector("input");
  input.value = "";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(input.validity.valid && input.value), { once: true }),
  );
}

/** Sends a form as it is and anything else as JSON. Throws the server's message. */
export async function call(path, body, signal) {
  const key = sessionStorage.getItem(KEY);
  const isJson = body && !(body instanceof FormData);
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { ...(key && { Authorization: `Bearer ${key}` }), ...(isJson && { "Content-Type": "application/json" }) },
    body: isJson ? JSON.stringify(body) : body,
    signal,
  });
  if (response.ok) return response;
  const given = response.status === 401 && (await askForKey());
  if (given) {
    sessionStorage.setItem(KEY, given);
    return call(path, body, signal);
  }
  const failure = await response.json().catch(() => ({}));
  throw new Error(failure.error?.message ?? `the server answered ${response.status}`);
}

/** A browser can give a WebSocket the key only as a subprotocol. */
export function socketProtocols() {
  const key = sessionStorage.getItem(KEY)?.trim();
  const hex = Array.from(key ?? "", (character) => character.charCodeAt(0).toString(16)).join("");
  return key ? ["realtime", `gloam-key.${hex}`] : ["realtime"];
}

export function samplesIn(base64) {
  return new Int16Array(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)).buffer);
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks.filter((text) => text.startsWith("data: {"))) {
      const event = JSON.parse(block.slice("data: ".length));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}

/** An event for each segment, and then one with the whole text and its subtitles. */
export async function* transcription(file, settings, signal) {
  const form = new FormData();
  for (const [name, value] of Object.entries(settings)) form.append(name, value);
  form.append("stream", "true");
  form.append("include[]", "subtitles");
  form.append("file", file);
  yield* events(await call("audio/transcriptions", form, signal));
}

export async function* completion(request, signal) {
  for await (const chunk of events(await call("chat/completions", { ...request, stream: true }, signal))) {
    yield chunk.choices[0];
  }
}

/** 16-bit samples, as they are made. */
export async function* speech(input, voice, signal) {
  const request = { input, voice, response_format: "pcm", stream_format: "sse" };
  for await (const event of events(await call("audio/speech", request, signal))) {
    if (event.audio) yield samplesIn(event.audio);
  }
}
