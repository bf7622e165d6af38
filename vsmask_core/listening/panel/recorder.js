// Sends a chosen file, or what the microphone heard, to recorder.py.

const PIECE_BYTES = 1 << 20;
// These would have the fit learn a processed voice, which is not the one it will have to protect.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

function render({ model, el }) {
  el.innerHTML = `
    <button class="jupyter-button">Upload a file</button>
    <button class="jupyter-button">Record</button>
    <span></span>
    <input type="file" hidden>`;
  const [upload, record, note, input] = el.children;
  let recorder = null;
  let wanted = false;

  async function send(name, blob) {
    const header = { name, size_bytes: blob.size, offset_bytes: 0 };
    // The kernel words the refusal, for which it needs none of the content.
    if (!blob.size || blob.size > model.get("largest_bytes")) return model.send(header);
    const content = await blob.arrayBuffer();
    for (let start = 0; start < blob.size; start += PIECE_BYTES) {
      model.send({ ...header, offset_bytes: start }, undefined, [content.slice(start, start + PIECE_BYTES)]);
    }
  }

  async function startRecording() {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED });
    const pieces = [];
    const startedMs = performance.now();
    recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128_000 });
    recorder.ondataavailable = ({ data }) => {
      pieces.push(data);
      const elapsedS = Math.floor((performance.now() - startedMs) / 1000);
      note.textContent = `Recorded ${elapsedS} s`;
      // A little early, so that the kernel does not refuse what was recorded.
      if (elapsedS > model.get("longest_s") - 10) recorder.stop();
    };
    recorder.onstop = () => {
      stream.getTracks().forEach((track) => track.stop());
      recorder = null;
      record.textContent = "Record";
      note.textContent = "";
      if (wanted) send("recording", new Blob(pieces));
    };
    wanted = true;
    recorder.start(1000);
    record.textContent = "Stop recording";
  }

  upload.onclick = () => input.click();
  input.onchange = async () => {
    const [file] = input.files;
    if (file) await send(file.name, file).catch(() => (note.textContent = `Cannot read ${file.name}.`));
    input.value = ""; // or the same file could not be chosen twice
  };
  record.onclick = async () => {
    if (recorder) return recorder.stop();
    record.disabled = true;
    await startRecording().catch(() => {
      note.textContent = "No microphone. Allow it, and open Jupyter on localhost or over HTTPS.";
    });
    record.disabled = false;
  };
  model.on("msg:custom", () => {
    wanted = false;
    recorder?.stop();
  });
  return () => recorder?.stop();
}

export default { render };
