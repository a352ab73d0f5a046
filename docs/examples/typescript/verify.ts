// The rules that a page must pass, on Node's own Ed25519 and SHA-256.
import { createHash, createPublicKey, verify, type KeyObject } from "node:crypto";
import { base58 } from "@scure/base";
import jcs from "canonicalize";

// The package is CommonJS, and its types declare an ES default export.
const canonicalize = jcs as unknown as typeof jcs.default;

export interface Position {
  seq: number;
  entry_hash: string;
}

interface Signed extends Position {
  version: string;
  feed_id: string;
  signature: string;
}

export interface Entry extends Signed {
  issued_at: string;
  prev_hash: string | null;
  payload: { type: string } & Record<string, unknown>;
}

/** What a server claims to send. Only `advance` makes it true. */
export interface Page {
  version: string;
  feed_id: string;
  entries: Entry[];
  head: Signed | null;
}

/** All that is kept between pages. */
export interface Cursor {
  /** The DID that was asked for. */
  first_id: string;
  /** The DID that signs now, after any key rotation. */
  feed_id: string;
  seq: number;
  entry_hash: string | null;
  head: Position | null;
}

const pageFields = "entries,feed_id,head,since,version";
const entryFields = "entry_hash,feed_id,issued_at,payload,prev_hash,seq,signature,version";
const headFields = "entry_hash,feed_id,generated_at,seq,signature,version";

function check(ok: unknown, reason: string): asserts ok {
  if (!ok) throw new Error(reason);
}

function checkShape(object: { version: string }, fields: string, ...versions: string[]): void {
  check(Object.keys(object).sort().join() === fields, "field_set_mismatch");
  check(versions.includes(object.version), "unknown_version");
}

/** The RFC 8785 bytes of an object, less some fields. */
function bytesWithout(object: object, ...fields: string[]): Buffer {
  const rest = Object.entries(object).filter(([name]) => !fields.includes(name));
  return Buffer.from(canonicalize(Object.fromEntries(rest)) ?? "");
}

function publicKey(did: string): KeyObject {
  const key = Buffer.from(base58.decode(did.replace(/^did:key:z/, "")));
  check(key.length === 34 && key.readUInt16BE() === 0xed01, "not an Ed25519 did:key");
  const x = key.subarray(2).toString("base64url");
  return createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
}

function checkSigned(object: Signed, did: string, key: KeyObject): void {
  check(object.feed_id === did, "feed_id_mismatch");
  check(Number.isSafeInteger(object.seq) && object.seq >= 0, "seq_not_non_negative_int");
  const signature = Buffer.from(object.signature, "base64");
  check(signature.toString("base64") === object.signature, "bad_signature");
  check(verify(null, bytesWithout(object, "signature"), key, signature), "bad_signature");
}

/** Verifies a page and returns the cursor after it, or throws the reason. */
export function advance(cursor: Cursor, page: Page): Cursor {
  const { feed_id, head: pinned } = cursor;
  const key = publicKey(feed_id);
  checkShape(page, pageFields, "feed-page/0.1", "feed-page/0.2");
  check(page.feed_id === feed_id, "feed_id_mismatch");

  let { seq, entry_hash } = cursor;
  for (const entry of page.entries) {
    checkShape(entry, entryFields, "feed-entry/0.1");
    check(typeof entry.payload.type === "string" && entry.payload.type, "payload_not_typed_object");
    const digest = createHash("sha256").update(bytesWithout(entry, "entry_hash", "signature"));
    check(entry.entry_hash === `sha256:${digest.digest("hex")}`, "entry_hash_mismatch");
    checkSigned(entry, feed_id, key);
    check(entry.prev_hash === entry_hash, "chain_break");
    check(entry.seq === seq + 1, "non_contiguous_seq");
    ({ seq, entry_hash } = entry);
    check(seq !== pinned?.seq || entry_hash === pinned.entry_hash, "head_conflict_at_pinned_seq");
  }

  const { head } = page;
  const last = page.entries.at(-1);
  if (head === null) {
    check(!last, "head_missing");
    check(!pinned, "head_absent_after_pinned");
    return cursor;
  }
  checkShape(head, headFields, "feed-head/0.1");
  checkSigned(head, feed_id, key);
  check(!pinned || head.seq >= pinned.seq, "head_rewind");
  check(head.seq !== pinned?.seq || head.entry_hash === pinned.entry_hash, "head_conflict_at_pinned_seq");
  check(head.seq >= seq, "head_behind_entries");
  check(head.seq > seq || head.entry_hash === entry_hash, "head_mismatch");
  // An empty page moves neither the cursor nor the pinned head.
  if (!last) {
    check(head.seq === seq, "the server withholds entries");
    return cursor;
  }
  check(head.seq === seq || page.version === "feed-page/0.2", "undeclared_partial_page");

  // A registry's rotation entry is the last that its old key signs.
  if (last.payload.type === "feed/key-rotation") {
    return { ...cursor, seq, entry_hash, feed_id: String(last.payload.successor_feed_id), head: null };
  }
  return { ...cursor, seq, entry_hash, head: { seq: head.seq, entry_hash: head.entry_hash } };
}
