// Sends what is dropped or chosen, and keeps the list of scans up to date.
const FILES_AT_ONCE = 3;
const POLL_MS = 1000;
const byId = (id) => document.getElementById(id);
const underWay = new Set();
let shownList = "";

class Refusal extends Error {}

async function ask(method, url, body) {
  const reply = await fetch(url, { method, body });
  if (reply.status === 400) throw new Refusal(await reply.text());
  if (!reply.ok) throw new Error(reply.statusText);
  return reply;
}

async function showList() {
  const list = await ask("GET", "/worklist").then((reply) => reply.text()).catch(() => null);
  byId("stopped").hidden = list !== null;
  if (list !== shownList) {
    byId("worklist").innerHTML = list ?? ""; // The server has escaped every name.
    shownList = list;
  }
}

async function poll() {
  await showList();
  setTimeout(poll, POLL_MS);
}

// A line with a bar, for one upload.
function progressLine(name) {
  const line = byId("uploads").appendChild(document.createElement("p"));
  const [words, bar] = ["span", "progress"].map((tag) => line.appendChild(document.createElement(tag)));
  return {
    show(step, share) {
      if (words.dataset.step !== step) words.textContent = `${name}: ${step}`;
      words.dataset.step = step;
      if (share === undefined) bar.removeAttribute("value");
      else bar.value = share;
    },
    fail(message) {
      line.className = "notice error";
      line.textContent = `${name}: ${message}`;
    },
    remove: () => line.remove(),
  };
}

// `listed` is a promise of [{name, file}], and `chosen` the names of what was dropped or picked.
async function add(chosen, listed) {
  if (!chosen.length) return;
  byId("uploads").querySelectorAll(".error").forEach((old) => old.remove());
  const line = progressLine(chosen.length > 1 ? `${chosen[0]} and ${chosen.length - 1} more` : chosen[0]);
  const upload = { url: null };
  underWay.add(upload);
  try {
    line.show("listing the files");
    await send(upload, await listed, line);
    line.show("looking for scans");
    const { scans } = await (await ask("POST", upload.url)).json();
    underWay.delete(upload);
    showList();
    if (scans.length === 1) {
      line.show("reading the scan");
      const reply = await fetch(scans[0], { method: "HEAD" }); // It replies once the scan is read.
      const isOnlyUpload = byId("uploads").children.length === 1;
      if (reply.ok && isOnlyUpload) location.assign(scans[0]);
    }
    line.remove();
  } catch (error) {
    const general = "It could not be sent. Check that the files can be opened, and add them again.";
    line.fail(error instanceof Refusal ? error.message : general);
    giveUp(upload);
  }
}

async function send(upload, files, line) {
  const size = files.reduce((sum, { file }) => sum + file.size, 0);
  upload.url = (await (await ask("POST", `/uploads/${files.length}/${size}`)).json()).url;
  const waiting = files.values();
  let sent = 0;
  async function sendInTurn() {
    for (const { name, file } of waiting) {
      await ask("PUT", `${upload.url}?${new URLSearchParams({ name })}`, file);
      sent += 1;
      line.show("sending", sent / files.length);
    }
  }
  line.show("sending");
  await Promise.all(Array.from({ length: FILES_AT_ONCE }, sendInTurn));
}

function giveUp(upload) {
  underWay.delete(upload);
  if (upload.url) fetch(upload.url, { method: "DELETE", keepalive: true }).catch(() => {});
}

async function filesBelow(entries) {
  const found = await Promise.all(entries.map(async (entry) => {
    if (entry.isDirectory) return filesBelow(await entriesOf(entry));
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return { name: entry.fullPath.slice(1), file };
  }));
  return found.flat();
}

// A folder gives its entries a hundred at a time.
async function entriesOf(folder) {
  const reader = folder.createReader();
  const entries = [];
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return entries;
    entries.push(...some);
  }
}

for (const button of document.querySelectorAll("[data-picks]")) {
  const picker = byId(button.dataset.picks);
  button.addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    const files = [...picker.files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));
    picker.value = "";
    add([...new Set(files.map(({ name }) => name.split("/")[0]))], files);
  });
}
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const entries = items.map((item) => item.webkitGetAsEntry());
  // A mail's attachment is a file that has no entry in any folder.
  const loose = items.filter((_, at) => !entries[at]).map((item) => item.getAsFile());
  const inFolders = entries.filter(Boolean);
  const listed = filesBelow(inFolders).then((files) => files.concat(loose.map((file) => ({ name: file.name, file }))));
  add([...inFolders, ...loose].map(({ name }) => name), listed);
});
byId("worklist").addEventListener("click", async (event) => {
  if (event.target.id === "clear" && confirm("Delete every result in the list?")) {
    await ask("DELETE", "/worklist");
    showList();
  }
});
addEventListener("beforeunload", (event) => underWay.size && event.preventDefault());
addEventListener("pagehide", () => underWay.forEach(giveUp));
poll();
