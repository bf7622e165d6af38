// The buttons of the Your voice tab: they send a chosen file, or what the microphone heard, to recording.py.

const PIECE_BYTES = 1 << 20;
// These would have the fit learn a processed voice, which is not the one it will have to protect.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

function makeRecorder(send, onForget) {
  const [upload, record, fit, forget] = ["Upload a file", "Record", "Fit", "Stop and forget"].map((label) =>
    element("button", {}, label),
  );
  const note = element("span");
  const input = element("input", { type: "file", hidden: true });
  let limits, recorder;
  // Whatever began before the last "Stop and forget" finds its signal aborted, and sends nothing.
  let wanted = new AbortController();

  async function sendFile(name, blob, signal) {
    const header = { action: "piece", name, size_bytes: blob.size, offset_bytes: 0 };
    // The kernel words the refusal, for which it needs none of the content.
    const refused = !blob.size || blob.size > limits.largest_bytes;
    const content = refused ? new ArrayBuffer(0) : await blob.arrayBuffer();
    for (let start = 0; !signal.aborted && start < Math.max(content.byteLength, 1); start += PIECE_BYTES) {
      send({ ...header, offset_bytes: start }, [content.slice(start, start + PIECE_BYTES)]);
    }
  }

  async function startRecording(signal) {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED });
    const release = () => stream.getTracks().forEach((track) => track.stop());
    if (signal.aborted) return release();
    signal.addEventListener("abort", release);
    const pieces = [];
    const startedMs = performance.now();
    recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128_000 });
    recorder.ondataavailable = ({ data }) => {
      pieces.push(data);
      const elapsedS = Math.floor((performance.now() - startedMs) / 1000);
      note.textContent = `Recorded ${elapsedS} s`;
      // A little early, so that the kernel does not refuse what was recorded.
      if (elapsedS > limits.longest_s - 10) recorder.stop();
    };
    recorder.onstop = () => {
      release();
      recorder = null;
      record.textContent = "Record";
      note.textContent = "";
      sendFile("recording", new Blob(pieces.splice(0)), signal);
    };
    recorder.start(1000);
    record.textContent = "Stop recording";
  }

  /** It needs no kernel, which may be busy or gone. */
  function stop() {
    wanted.abort();
    wanted = new AbortController();
    recorder?.stop();
  }

  upload.onclick = () => input.click();
  input.onchange = async () => {
    const [file] = input.files;
    const unreadable = () => (note.textContent = `Cannot read ${file.name}.`);
    if (file) await sendFile(file.name, file, wanted.signal).catch(unreadable);
    input.value = ""; // or the same file could not be chosen twice
  };
  record.onclick = async () => {
    if (recorder) return recorder.stop();
    record.disabled = true;
    await startRecording(wanted.signal).catch(() => {
      note.textContent = "No microphone. Allow it, and open Jupyter on localhost or over HTTPS.";
    });
    record.disabled = false;
  };
  fit.className = "primary";
  fit.onclick = () => send({ action: "fit" });
  forget.onclick = () => {
    stop();
    onForget();
    send({ action: "forget" });
  };

  const node = element("div", { className: "controls", hidden: true }, upload, record, fit, forget, note, input);
  function update(state) {
    limits = state;
    node.hidden = false;
    fit.disabled = !state.can_fit;
  }
  return { node, update, stop };
}
