// Draws the screens that sitting.py sends. Every string goes in as a text node, never as HTML.

const PATIENCE_MS = 1500;
const GIVE_UP_MS = 60_000;
const SUBMIT_LABELS = {
  consent: "Start",
  returning: "Continue",
  volume: "The volume is set",
  trial: "Next",
  feedback: "Go on",
  comment: "Finish",
};
const SLOW = "Waiting for the server…";
const UNREACHABLE = "The server cannot be reached. Keep this page open, and try again once it is back.";
const NOT_LOADED = "The server cannot be reached. Reload this page once it is back.";
const REPLACED = "This link was replaced. Open the new one, and you can go on from your last answer.";
const FAILED = "That could not be saved. Try again, and tell the organiser if it fails again.";
const FORGETFUL = "This browser will not remember your place, so keep this page open until you finish.";

const page = document.querySelector("main");
const status = page.querySelector(".status");
const STORAGE_KEY = `vsmask-${page.dataset.study}`;
let place = {};
let players = [];
let shortcuts = new Map();

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** The secret of this browser's last listener. Its storage may be blocked or full. */
function recall() {
  try {
    return localStorage.getItem(STORAGE_KEY) ?? "";
  } catch {
    return "";
  }
}

/** Says whether it worked. */
function remember(secret) {
  try {
    localStorage.setItem(STORAGE_KEY, secret);
    return true;
  } catch {
    return false;
  }
}

/** A button for each sound. There is no seek bar, so a sound that has ended was played in full. */
function makePlayers(wavs, onPlayed) {
  return Object.entries(wavs).map(([label, base64]) => {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const audio = make("audio", { src: URL.createObjectURL(new Blob([bytes], { type: "audio/wav" })) });
    const state = make("small", {}, "not played");
    const button = make("button", { type: "button" }, make("span", {}, "Play ", make("kbd", {}, label)), state, audio);
    const player = { label, audio, button, played: false };
    button.onclick = () => {
      for (const other of players) other.audio.pause();
      audio.currentTime = 0;
      audio.play().catch((error) => {
        // Starting another sound aborts this one, which is no fault.
        if (error.name !== "AbortError") state.textContent = "cannot play";
      });
    };
    const describe = () => {
      state.textContent = audio.paused ? (player.played ? "✓ played" : "not played") : "playing";
      button.classList.toggle("playing", !audio.paused);
    };
    audio.onplay = audio.onpause = describe;
    audio.onended = () => {
      player.played = true;
      describe();
      onPlayed();
    };
    return player;
  });
}

function tell(text) {
  status.textContent = text;
  status.scrollIntoView({ block: "nearest" });
}

/** A failure leaves the screen as it is, so pressing the button again is all that it takes. */
async function send(message) {
  if (page.ariaBusy) return;
  page.ariaBusy = true;
  const patience = setTimeout(tell, PATIENCE_MS, SLOW);
  try {
    const body = JSON.stringify({ message, place });
    const response = await fetch(location.href, { method: "POST", body, signal: AbortSignal.timeout(GIVE_UP_MS) });
    if (!response.ok) return tell(response.status === 403 ? REPLACED : FAILED);
    const screen = await response.json();
    place = screen.place;
    const forgetful = !remember(place.secret) && screen.kind === "consent";
    show(screen);
    tell(screen.notice || (forgetful ? FORGETFUL : ""));
  } catch {
    tell(page.querySelector("form") ? UNREACHABLE : NOT_LOADED);
  } finally {
    clearTimeout(patience);
    page.ariaBusy = null;
  }
}

function discardPlayers() {
  for (const { audio } of players) {
    audio.pause();
    URL.revokeObjectURL(audio.src);
  }
}

function asking(label, question, message) {
  return make("button", { type: "button", onclick: () => confirm(question) && send(message) }, label);
}

function footer([purpose, code]) {
  const withdraw = asking("Withdraw", `Delete every answer under the code ${code}?`, { action: "withdraw" });
  return make("footer", {}, make("span", {}, purpose, " ", make("code", {}, code)), withdraw);
}

function show(screen) {
  const { kind, position, total } = screen;
  const heading = make("h1", { tabIndex: -1 }, screen.title);
  const submit = make("button", { type: "submit" }, SUBMIT_LABELS[kind] ?? "");
  const choices = screen.choices.map(() => make("input", { type: "radio", name: "choice", required: true }));
  const answers = make("fieldset", { disabled: true }, make("legend", {}, "Your answer, once you have heard each"));
  const agreed = make("input", { type: "checkbox", required: true });
  const comment = make("input", { type: "text", maxLength: page.dataset.longestComment, autocomplete: "off" });

  discardPlayers();
  players = makePlayers(screen.wavs, () => {
    answers.disabled = submit.disabled = !players.every((player) => player.played);
    if (kind === "volume") submit.focus();
  });
  submit.disabled = players.length > 0;
  shortcuts = new Map([
    ...players.map(({ label, button }) => [label.toLowerCase(), () => button.click()]),
    ...choices.map((radio, index) => [`${index + 1}`, () => (radio.click(), radio.focus())]),
  ]);

  const form = make("form", {}, heading, ...screen.paragraphs.map((text) => make("p", {}, text)));
  if (players.length) form.append(make("div", { className: "players" }, ...players.map((p) => p.button)));
  if (kind === "consent") form.append(make("label", {}, agreed, "I am 18 or older, and I agree to take part."));
  if (kind === "comment") form.append(make("label", { className: "comment" }, "Any comment? (optional)", comment));
  if (kind === "trial") {
    const progress = make("progress", { value: position - 1, max: total });
    form.prepend(make("label", { className: "place" }, `Question ${position} of ${total}`, progress));
    choices.forEach((radio, index) => {
      answers.append(make("label", {}, radio, make("kbd", {}, `${index + 1}`), screen.choices[index]));
    });
    form.append(answers);
  }
  if (kind !== "done") form.append(submit);
  if (kind === "returning" || kind === "done") {
    const question = "This browser will forget the code below, and its answers stay. Has it been noted?";
    form.append(asking("Start as a new listener", question, { action: "resume", secret: "" }));
  }
  if (players.length) {
    const keys = `Keys: a letter plays, ${kind === "trial" ? "a number answers, " : ""}Enter goes on.`;
    form.append(make("small", { className: "keys" }, keys));
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    const played = players.filter((player) => player.played).map((player) => player.label);
    const choice = choices.findIndex((radio) => radio.checked);
    send({ action: kind, position, played, choice, text: comment.value, secret: recall() });
  };
  // A click leaves the focus on Play. Once there is an answer, Enter goes on from there, and Space replays.
  form.onkeydown = (event) => {
    const ready = submit.isConnected && !submit.disabled && form.checkValidity();
    if (event.key === "Enter" && ready && event.target.matches("h1, .players button")) {
      event.preventDefault();
      if (!event.repeat) form.requestSubmit();
    }
  };

  // The status line stays in place, or screen readers would not announce it.
  for (const old of page.querySelectorAll("form, footer")) old.remove();
  page.append(form);
  if (screen.code.length) page.append(footer(screen.code));
  (kind === "comment" ? comment : heading).focus();
}

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const shortcut = shortcuts.get(event.key.toLowerCase());
  if (shortcut) {
    event.preventDefault();
    shortcut();
  }
};
send({ action: "resume", secret: recall() });
