// Follows server-sent events across restarts. EventSource would not do, as it can send no CSRF header.
import { open } from "./api.js";
import { parse } from "./json.js";

const SILENCE_MS = 40_000; // The gateway sends a heartbeat every 15 s.

export const pause = (ms) => new Promise((done) => setTimeout(done, ms));

/**
 * Until the signal, the stream's end for good, or a refusal that will not pass, which it throws.
 * A hidden tab lets go, since a browser opens only six connections to one server.
 */
export async function follow(address, signal, { after, onEvent, onDelta, onState }) {
  for (let failures = 0; ;) {
    while (document.hidden) await new Promise((seen) => addEventListener("visibilitychange", seen, { once: true }));
    if (signal.aborted) return;
    const attempt = new AbortController();
    const stop = () => attempt.abort();
    for (const [target, type] of [
      [signal, "abort"],
      [document, "visibilitychange"],
      [window, "offline"],
    ]) {
      target.addEventListener(type, stop, { signal: attempt.signal });
    }
    let silence = setTimeout(stop, SILENCE_MS);
    try {
      const headers = { Accept: "text/event-stream", ...(after != null && { "Last-Event-ID": after }) };
      const response = await open(address, { headers, signal: attempt.signal });
      if (response.status === 204) return;
      failures = 0;
      onState?.(true);
      for await (const fields of messages(response.body)) {
        clearTimeout(silence);
        silence = setTimeout(stop, SILENCE_MS);
        after = fields.id ?? after;
        if (fields.data) (fields.event === "delta" ? onDelta : onEvent)(parse(fields.data));
      }
    } catch (error) {
      if (error.passing === false) throw error;
      if (failures++ && !document.hidden) onState?.(false);
    } finally {
      clearTimeout(silence);
      stop();
    }
    await pause(Math.min(200 * 2 ** failures, 3000));
  }
}

async function* messages(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done;) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) yield Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
  }
}
