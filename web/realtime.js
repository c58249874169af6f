// The Realtime API, with the microphone streaming into it.

import { socketProtocols } from "./api.js";
import { openMicrophone, SPEECH_RATE } from "./sound.js";

/**
 * Calls handlers[type](event, send) for each event, and `onOpen(send)` once it is listening. It ends when the signal
 * aborts, and throws if the server closes the socket first.
 */
export async function listen(query, signal, handlers) {
  const address = new URL(`v1/realtime?${query}`, location.href.replace(/^http/, "ws"));
  const microphone = await openMicrophone();
  const context = new AudioContext({ sampleRate: SPEECH_RATE });
  const socket = new WebSocket(address, socketProtocols());
  const send = (event) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(event));
  const opened = new Promise((resolve) => socket.addEventListener("open", resolve));
  const ended = new Promise((resolve, reject) => {
    if (signal.aborted) resolve();
    signal.addEventListener("abort", resolve);
    socket.addEventListener("close", ({ reason }) =>
      reject(new Error(reason || "the connection to the server was lost")),
    );
  });
  socket.addEventListener("message", ({ data }) => {
    const event = JSON.parse(data);
    if (!signal.aborted) handlers[event.type]?.(event, send);
  });
  try {
    await Promise.race([Promise.all([opened, context.audioWorklet.addModule("capture.js")]), ended]);
    signal.throwIfAborted();
    handlers.onOpen(send);
    const capture = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    capture.port.onmessage = ({ data }) =>
      send({ type: "input_audio_buffer.append", audio: btoa(String.fromCharCode(...new Uint8Array(data.buffer))) });
    context.createMediaStreamSource(microphone).connect(capture);
    await ended;
  } finally {
    for (const track of microphone.getTracks()) track.stop();
    context.close();
    socket.close();
  }
}
