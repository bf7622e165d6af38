// Plays and shows one result. Text is only ever set as text, never as HTML.

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function paragraphs(lines, className = "") {
  return lines.filter(Boolean).map((line) => element("p", { className }, line));
}

function scoreBar(score, threshold) {
  const accepted = score > threshold;
  const bar = element("span", { className: accepted ? "bar accepted" : "bar" });
  bar.style.setProperty("--score", `${100 * Math.max(score, 0)}%`);
  bar.style.setProperty("--threshold", `${100 * Math.max(threshold, 0)}%`);
  return [bar, element("small", {}, `${score.toFixed(2)} ${accepted ? "accepted" : "rejected"}`)];
}

function makePlayer(send) {
  const audio = element("audio", { controls: true });
  const [verdict, versions, downloads, pictures] = ["verdict", "versions", "downloads", "pictures"].map(
    (className) => element("div", { className }),
  );
  verdict.role = "status";
  const media = element("div", { hidden: true }, versions, audio, downloads, pictures);
  let urls = [];
  let selected = 0;
  let wanted = null;

  function urlOf(buffer, type) {
    urls.push(URL.createObjectURL(new Blob([buffer], { type })));
    return urls.at(-1);
  }

  function select(index, url, play) {
    const { currentTime, ended } = audio;
    selected = index;
    [...versions.children].forEach((button, place) => button.setAttribute("aria-pressed", place === index));
    audio.src = url;
    audio.currentTime = ended ? 0 : currentTime;
    // A quick second switch aborts this request, which is no fault.
    if (play) audio.play().catch(() => {});
  }

  function show(view, buffers) {
    verdict.replaceChildren(...paragraphs([view.headline], "headline"), ...paragraphs(view.lines));
    verdict.dataset.verdict = view.verdict;
    const oldUrls = urls;
    urls = [];
    const sounds = view.sounds.map((_, index) => urlOf(buffers[index], "audio/wav"));
    versions.replaceChildren(
      ...view.sounds.map((title, index) => {
        const score = title in view.scores ? scoreBar(view.scores[title], view.threshold) : [];
        return element("button", { onclick: () => select(index, sounds[index], true) }, title, ...score);
      }),
    );
    pictures.replaceChildren(
      ...view.pictures.map((alt, index) =>
        element("img", { alt, src: urlOf(buffers[sounds.length + index], "image/png") }),
      ),
    );
    downloads.replaceChildren(
      ...view.downloads.map((name) => {
        const onclick = () => send({ action: "download", name: (wanted = name) });
        return element("button", { onclick }, `Download ${name}`);
      }),
    );
    media.hidden = !sounds.length;
    if (sounds.length) {
      select(selected, sounds[selected], !audio.paused);
    } else {
      audio.removeAttribute("src");
      audio.load();
    }
    oldUrls.forEach((url) => URL.revokeObjectURL(url));
  }

  function save(name, buffer) {
    // Every open copy of the panel hears the reply, and only the one that asked should save it.
    if (name !== wanted) return;
    wanted = null;
    element("a", { download: name, href: urlOf(buffer, "application/octet-stream") }).click();
  }

  return {
    node: element("div", { className: "result" }, verdict, media),
    show,
    save,
    pause: () => audio.pause(),
    clear: () => show({ headline: "", lines: [], sounds: [], pictures: [], downloads: [], verdict: "" }, []),
  };
}
