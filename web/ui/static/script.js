// Every page works without this file. It adds copy buttons, sign-in links and live regions.

const byId = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Browsers give the clipboard only to secure pages and to localhost.
document.documentElement.classList.toggle("copies", Boolean(navigator.clipboard));

document.addEventListener("click", async ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
  if (!target.dataset.copy) return;
  await navigator.clipboard.writeText(target.dataset.copy);
  target.classList.add("copied");
  byId("announcer").textContent = "Copied";
  await sleep(1200);
  target.classList.remove("copied");
  byId("announcer").textContent = "";
});

// A link may carry the token in its fragment, which is sent to no server.
const token = new URLSearchParams(location.hash.slice(1)).get("token");
if (token && byId("token")) {
  history.replaceState(null, "", location.pathname);
  byId("token").value = token;
  byId("token").form.submit();
}

function inUse(region) {
  const selection = getSelection();
  return region.querySelector(":focus-visible, :active, details[open], .copied") || (!selection.isCollapsed && selection.containsNode(region, true));
}

// refresh takes the live regions from a fresh copy of the page, and returns the seq that it shows.
async function refresh() {
  const answer = await fetch(location.href);
  if (answer.status === 401) location.reload();
  if (!answer.ok) throw new Error(answer.statusText);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  for (const region of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(region.id);
    if (!next || next.isEqualNode(region) || inUse(region)) continue;
    for (const row of next.querySelectorAll("li[id]")) row.classList.toggle("fresh", !byId(row.id));
    region.replaceWith(next);
  }
  return fresh.getElementById("main").dataset.seq;
}

// The long poll ends at the log's next entry, or else in time to show what the log does not: how feeds stand.
async function follow(seq) {
  for (;;) {
    await sleep(500);
    if (document.hidden) continue;
    try {
      await (await fetch(`feed?since=${seq}&limit=1&wait=3s`)).text();
      seq = await refresh();
      byId("offline").hidden = true;
    } catch {
      byId("offline").hidden = false;
      await sleep(3000);
    }
  }
}

if (byId("main").dataset.seq) {
  document.documentElement.classList.add("follows");
  follow(byId("main").dataset.seq);
}
