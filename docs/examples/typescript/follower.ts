// Follows a registry's log, and prints each entry as a line of JSON.
//
// Usage: npm ci && npm run build && node dist/follower.js FEED_URL DID CURSOR_FILE [--once]
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { parseArgs, promisify } from "node:util";
import { advance, type Cursor, type Page } from "./verify.js";

const write = promisify<string, void>(process.stdout.write.bind(process.stdout));

/** Fetches the page after a seq. The server waits for news up to `wait`. */
async function pull(url: string, since: number, wait: string): Promise<Page> {
  const response = await fetch(`${url}?since=${since}&wait=${wait}`, { signal: AbortSignal.timeout(60_000) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return (await response.json()) as Page;
}

/** Reads the cursor. Without a file, it is the start of the feed. */
function load(path: string, did: string): Cursor {
  if (!existsSync(path)) return { first_id: did, feed_id: did, seq: -1, entry_hash: null, head: null };
  const cursor = JSON.parse(readFileSync(path, "utf8")) as Cursor;
  if (did !== cursor.first_id && did !== cursor.feed_id) throw new Error(`${path} is not a cursor of ${did}`);
  return cursor;
}

/** Replaces the file, so that a crash leaves the old cursor or the new. */
function save(path: string, cursor: Cursor): void {
  writeFileSync(`${path}.new`, JSON.stringify(cursor), { flush: true });
  renameSync(`${path}.new`, path);
}

/** Prints entries, and only then saves the cursor: a crash repeats, never skips. */
async function follow(url: string, did: string, path: string, once: boolean): Promise<void> {
  let cursor = load(path, did);
  for (;;) {
    const page = await pull(url, cursor.seq, once ? "0s" : "30s");
    cursor = advance(cursor, page);
    if (page.entries.length > 0) {
      await write(page.entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
      save(path, cursor);
    } else if (once) {
      return;
    } else {
      await setTimeout(1000); // in case the server does not wait
    }
  }
}

try {
  const { values, positionals } = parseArgs({ options: { once: { type: "boolean" } }, allowPositionals: true });
  const [url, did, path] = positionals;
  if (!url || !did || !path) throw new Error("usage: follower.js FEED_URL DID CURSOR_FILE [--once]");
  await follow(url, did, path, values.once ?? false);
} catch (error) {
  console.error(`follower: ${error instanceof Error ? error.message : String(error)}`);
  process.exitCode = 1;
}
