-- Times are Unix milliseconds, and 0 is "never". Signed objects are stored as
-- their canonical bytes.

CREATE TABLE totals (
  entries_verified INTEGER NOT NULL DEFAULT 0, -- agents' entries committed
  agents           INTEGER NOT NULL DEFAULT 0, -- agents registered now
  checkpoint       INTEGER NOT NULL DEFAULT -1 -- seq of our latest checkpoint
) STRICT;
INSERT INTO totals DEFAULT VALUES;

-- Our log, and the directory that is its fold.

CREATE TABLE keys (
  first_seq INTEGER PRIMARY KEY,
  feed_id   TEXT NOT NULL,
  head      BLOB -- the key's latest signed head
) STRICT;

CREATE TABLE log (
  seq   INTEGER PRIMARY KEY,
  agent INTEGER, -- agents.n, if the entry is about one
  entry BLOB NOT NULL
) STRICT;
CREATE INDEX log_by_agent ON log (agent);
-- The first 8 digits of entry_hash, which a canonical entry begins with. Blocks
-- of seqs come first, so that an append writes only at the end of the index.
CREATE INDEX log_by_hash ON log (seq >> 9, substr(entry, 23, 8));

CREATE TABLE agents (
  n          INTEGER PRIMARY KEY,
  id         TEXT NOT NULL UNIQUE,
  seq        INTEGER NOT NULL, -- of the last entry about the agent, or -1 - n if it came in a snapshot
  listed     INTEGER NOT NULL,
  facts_hash TEXT NOT NULL,
  endpoint   TEXT NOT NULL,    -- stays after a deregistration
  reason     TEXT NOT NULL,    -- of a deregistration
  alias      TEXT              -- from the current record
) STRICT;
CREATE INDEX agents_listed ON agents (n) WHERE listed; -- for counting off an offset
CREATE INDEX agents_by_alias ON agents (alias) WHERE alias IS NOT NULL;

-- The capabilities in listed agents' current records.
CREATE TABLE offers (
  agent      INTEGER NOT NULL,
  capability TEXT NOT NULL,
  interface  TEXT NOT NULL,
  PRIMARY KEY (agent, capability)
) STRICT, WITHOUT ROWID;
CREATE INDEX offers_by_capability ON offers (capability, agent);
CREATE INDEX offers_by_interface ON offers (interface, agent);

-- The search terms of listed agents' current records. Search makes again any that are absent.
CREATE TABLE terms (
  agent INTEGER PRIMARY KEY,
  body  BLOB NOT NULL
) STRICT;

CREATE TABLE records (
  seq  INTEGER PRIMARY KEY, -- of the log entry that commits to it
  hash BLOB NOT NULL,
  body BLOB                 -- NULL once expired or erased
) STRICT;
CREATE INDEX records_by_hash ON records (hash);

-- Records that are no longer current and not yet expired, oldest first.
CREATE TABLE superseded (
  at  INTEGER NOT NULL,
  seq INTEGER NOT NULL,
  PRIMARY KEY (at, seq)
) STRICT, WITHOUT ROWID;

-- The snapshots of our last checkpoints, in parts so that they stream.
CREATE TABLE snapshots (
  seq  INTEGER PRIMARY KEY, -- of the checkpoint
  hash BLOB NOT NULL,
  size INTEGER NOT NULL
) STRICT;
CREATE TABLE snapshot_parts (
  seq  INTEGER NOT NULL,
  part INTEGER NOT NULL,
  body BLOB NOT NULL,
  PRIMARY KEY (seq, part)
) STRICT;

-- One row in a mirror's database, and none in a registry's.
CREATE TABLE mirror (
  place      BLOB,            -- a feedhttp.Place, as JSON
  current_at INTEGER NOT NULL -- when the copy was last known to be whole
) STRICT;

-- Listed agents whose current record is still to be copied.
CREATE TABLE wanted (
  agent  INTEGER PRIMARY KEY,
  tries  INTEGER NOT NULL,
  due_at INTEGER NOT NULL
) STRICT;
CREATE INDEX wanted_by_due ON wanted (due_at);

-- Agents' feeds. The Feed type explains the columns.

CREATE TABLE feeds (
  n                 INTEGER PRIMARY KEY AUTOINCREMENT,
  id                TEXT NOT NULL UNIQUE,
  generation        INTEGER NOT NULL,
  state             TEXT NOT NULL,
  url               TEXT NOT NULL,
  trusted           INTEGER NOT NULL,
  owner             TEXT NOT NULL,
  domain            TEXT NOT NULL,
  endpoint          TEXT NOT NULL,
  alias             TEXT NOT NULL,
  pull_only         INTEGER NOT NULL,
  blocked_by        TEXT NOT NULL,
  seq               INTEGER NOT NULL,
  entry_hash        TEXT NOT NULL,
  reached           BLOB,
  ahead             BLOB,
  first_seq         INTEGER NOT NULL,
  snapshot          TEXT NOT NULL,
  restoring         INTEGER NOT NULL,
  located           TEXT NOT NULL,
  successor         TEXT NOT NULL,
  succeeded         INTEGER NOT NULL,
  foreign_types     INTEGER NOT NULL,
  skipped           INTEGER NOT NULL,
  missing           INTEGER NOT NULL,
  validator         TEXT NOT NULL,
  polls             INTEGER NOT NULL,
  checked_at        INTEGER NOT NULL,
  due_at            INTEGER NOT NULL,
  failures          INTEGER NOT NULL,
  documents_due_at  INTEGER NOT NULL,
  document_failures INTEGER NOT NULL,
  ready_at          INTEGER NOT NULL,
  problem_code      TEXT NOT NULL,
  problem_message   TEXT NOT NULL,
  problem_detail    TEXT NOT NULL,
  hold              BLOB
) STRICT;
CREATE INDEX feeds_by_state ON feeds (state);
CREATE UNIQUE INDEX feeds_by_alias ON feeds (alias) WHERE alias != '';
CREATE INDEX feeds_by_owner ON feeds (owner) WHERE owner != '';
CREATE INDEX feeds_by_domain ON feeds (domain) WHERE domain != '';
CREATE INDEX feeds_by_successor ON feeds (successor) WHERE successor != '';

-- Agents' entries, a few to a row and one to a line.
CREATE TABLE runs (
  feed      INTEGER NOT NULL,
  first_seq INTEGER NOT NULL,
  last_seq  INTEGER NOT NULL,
  entries   BLOB NOT NULL,
  head      BLOB, -- the signed head of last_seq, if it came with the entries
  UNIQUE (feed, last_seq)
) STRICT;

-- Rows are in the order of their arrival, which fills pages. That of feeds would split them.
CREATE TABLE folds (
  feed   INTEGER NOT NULL UNIQUE,
  state  BLOB NOT NULL, -- a capability.State, as JSON
  record TEXT NOT NULL  -- the digest of the record that has its skills, or ''
) STRICT;

-- A feed's latest skipped entries.
CREATE TABLE skips (
  feed  INTEGER NOT NULL,
  seq   INTEGER NOT NULL,
  cause TEXT NOT NULL,
  PRIMARY KEY (feed, seq)
) STRICT, WITHOUT ROWID;

-- The documents that a feed's fold names. Each feed has its own copy, so
-- erasing one feed leaves what another names.
CREATE TABLE documents (
  feed INTEGER NOT NULL,
  hash BLOB NOT NULL,
  body BLOB, -- NULL while it is missing
  UNIQUE (feed, hash)
) STRICT;
CREATE INDEX documents_by_hash ON documents (hash);

CREATE TABLE evidence (
  n        INTEGER PRIMARY KEY,
  feed_id  TEXT NOT NULL,
  seq      INTEGER NOT NULL,
  found_at INTEGER NOT NULL,
  proof    BLOB NOT NULL
) STRICT;
CREATE INDEX evidence_by_feed ON evidence (feed_id);

-- The Webhook type explains the columns.
CREATE TABLE webhooks (
  n             INTEGER PRIMARY KEY AUTOINCREMENT,
  id            TEXT NOT NULL UNIQUE,
  url           TEXT NOT NULL UNIQUE,
  owner         TEXT NOT NULL,
  seq           INTEGER NOT NULL,
  delivered_at  INTEGER NOT NULL,
  failures      INTEGER NOT NULL,
  failing_since INTEGER NOT NULL,
  due_at        INTEGER NOT NULL,
  disabled_at   INTEGER NOT NULL,
  problem       BLOB
) STRICT;

-- Other registries.

-- The feeds in the order of their last change, which is what peers ask for.
CREATE TABLE news (
  n    INTEGER PRIMARY KEY, -- rises with the clock, so that a restore takes no peer's cursor back
  feed INTEGER NOT NULL UNIQUE
) STRICT;

-- The feeds that the operator has removed, which no peer can bring back.
CREATE TABLE removed (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- The Peer type explains the columns.
CREATE TABLE peers (
  n     INTEGER PRIMARY KEY AUTOINCREMENT,
  url   TEXT NOT NULL,
  adopt INTEGER NOT NULL,
  share INTEGER NOT NULL,
  place BLOB NOT NULL,
  heard INTEGER NOT NULL,
  told  INTEGER NOT NULL
) STRICT;

CREATE TABLE peer_keys (
  feed_id TEXT NOT NULL,
  peer    INTEGER NOT NULL,
  head    BLOB, -- the key's latest that has been reached
  PRIMARY KEY (feed_id, peer)
) STRICT;

CREATE TABLE peer_log (
  peer  INTEGER NOT NULL,
  seq   INTEGER NOT NULL,
  entry BLOB NOT NULL,
  head  BLOB, -- the signed head of this seq, if one was seen
  UNIQUE (peer, seq)
) STRICT;

-- The agents' feeds that are still to be read from a peer's relay.
CREATE TABLE errands (
  peer    INTEGER NOT NULL,
  feed_id TEXT NOT NULL,
  adopts  INTEGER NOT NULL,
  tries   INTEGER NOT NULL,
  due_at  INTEGER NOT NULL,
  PRIMARY KEY (peer, feed_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX errands_by_due ON errands (peer, adopts, due_at);
