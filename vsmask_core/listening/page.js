// Draws the screens that sitting.py sends. Every string goes in as a text node, never as HTML.

const PATIENCE_MS = 4000;
const SUBMIT_LABELS = {
  consent: "Start",
  returning: "Continue",
  volume: "The volume is set",
  trial: "Next",
  feedback: "Go on",
  comment: "Finish",
};
const SLOW = "The server has not answered yet. If this goes on, check your connection and reload.";
const UNREACHABLE = "The server cannot be reached, so that may not be saved. Reload once it is back.";
const EXPIRED = "This page has lost its connection, so that may not be saved. Reload to go on.";
const FORGETFUL = "This browser will not remember your place, so keep this page open until you finish.";

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** The listener's secret in the browser's storage, which may be blocked or full. */
function makeMemory(key) {
  return {
    read() {
      try {
        return localStorage.getItem(key) ?? "";
      } catch {
        return "";
      }
    },
    /** Says whether it worked. */
    write(secret) {
      try {
        localStorage.setItem(key, secret);
        return true;
      } catch {
        return false;
      }
    },
  };
}

/** Why this page's kernel will not answer, if it will not. A widget's message just waits in a queue. */
async function connectionFault() {
  const { baseUrl, kernelId } = JSON.parse(document.getElementById("jupyter-config-data").textContent);
  try {
    return (await fetch(`${baseUrl}api/kernels/${kernelId}`, { cache: "no-store" })).ok ? null : EXPIRED;
  } catch {
    return UNREACHABLE;
  }
}

/** A button for each sound. There is no seek bar, so a sound that has ended was played in full. */
function makePlayers(labels, buffers, onPlayed) {
  const players = labels.map((label, index) => {
    const audio = make("audio", { src: URL.createObjectURL(new Blob([buffers[index]], { type: "audio/wav" })) });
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
  return players;
}

function render({ model, el }) {
  const status = make("p", { className: "status", role: "status" }, "Loading…");
  const page = make("main", { className: "vsmask-study" }, status);
  el.append(page);
  let study, memory, patience;
  let unanswered = null;
  let players = [];
  let shortcuts = new Map();

  function tell(text, ...buttons) {
    status.textContent = text;
    status.append(...buttons);
    status.scrollIntoView({ block: "nearest" });
  }

  function tellFault(text) {
    tell(text, make("button", { type: "button", onclick: () => location.reload() }, "Reload"));
  }

  function awaitReply(message) {
    clearTimeout(patience);
    unanswered = message;
    page.ariaBusy = Boolean(message);
    if (message) patience = setTimeout(tellFault, PATIENCE_MS, SLOW);
  }

  async function send(message) {
    if (unanswered) return;
    awaitReply(message);
    model.send(message);
    const fault = await connectionFault();
    if (fault && unanswered === message) {
      awaitReply(null);
      tellFault(fault);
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

  function show(screen, buffers) {
    const { kind, position, total } = screen;
    const heading = make("h1", { tabIndex: -1 }, screen.title);
    const submit = make("button", { type: "submit" }, SUBMIT_LABELS[kind] ?? "");
    const choices = screen.choices.map(() => make("input", { type: "radio", name: "choice", required: true }));
    const answers = make("fieldset", { disabled: true }, make("legend", {}, "Your answer, once you have heard each"));
    const agreed = make("input", { type: "checkbox", required: true });
    const comment = make("input", { type: "text", maxLength: study.longest_comment, autocomplete: "off" });

    discardPlayers();
    players = makePlayers(screen.sounds, buffers, () => {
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
      send({ action: kind, position, played, choice, text: comment.value, secret: memory.read() });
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

  function receive(reply, buffers) {
    awaitReply(null);
    if (reply.kind === "hello") {
      study = reply;
      memory = makeMemory(`vsmask-${study.study}`);
      send({ action: "resume", secret: memory.read() });
    } else if (reply.kind === "failed") {
      tell("That could not be saved. Try again, and tell the organiser if it fails again.");
    } else {
      const forgetful = !memory.write(reply.secret) && reply.kind === "consent";
      show(reply, buffers);
      tell(reply.notice || (forgetful ? FORGETFUL : ""));
    }
  }

  function onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    const shortcut = shortcuts.get(event.key.toLowerCase());
    if (shortcut) {
      event.preventDefault();
      shortcut();
    }
  }

  model.on("msg:custom", receive);
  document.addEventListener("keydown", onKey);
  send({ action: "hello" });
  return () => {
    model.off("msg:custom", receive);
    document.removeEventListener("keydown", onKey);
    clearTimeout(patience);
    discardPlayers();
  };
}

export default { render };
