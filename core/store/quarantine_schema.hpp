#pragma once

#include "core/job/job_result.hpp"

namespace entomb {

// The tables of quarantine/index.db. Each step makes the next version, and one that is released never changes.
inline constexpr const char* quarantine_migrations[] = {
    R"(
CREATE TABLE manifests (job TEXT PRIMARY KEY, principal TEXT NOT NULL, request_digest TEXT NOT NULL,
                        commit_id TEXT NOT NULL, expires_ns INTEGER NOT NULL);
CREATE INDEX manifests_by_expiry ON manifests (expires_ns);
CREATE TABLE artifacts (job TEXT NOT NULL, id TEXT NOT NULL UNIQUE, path TEXT NOT NULL, size INTEGER NOT NULL,
                        digest TEXT NOT NULL, executable INTEGER NOT NULL, state INTEGER NOT NULL, UNIQUE (job, path));
CREATE INDEX artifacts_by_digest ON artifacts (digest) WHERE state != 2;
CREATE TABLE usage (bytes INTEGER NOT NULL);
INSERT INTO usage VALUES (0);
CREATE TABLE blobs (digest TEXT PRIMARY KEY, cost INTEGER NOT NULL);
CREATE TRIGGER blob_added AFTER INSERT ON blobs BEGIN UPDATE usage SET bytes = bytes + new.cost; END;
CREATE TRIGGER blob_removed AFTER DELETE ON blobs BEGIN UPDATE usage SET bytes = bytes - old.cost; END
)",
    // Each principal's share: its rows in this index, and each distinct file that its artifacts need. Whether another
    // principal has the same file makes no difference, or one could learn that, or keep the other paying for it.
    R"(
ALTER TABLE manifests ADD COLUMN cost INTEGER NOT NULL DEFAULT 0;
ALTER TABLE manifests ADD COLUMN discarded INTEGER NOT NULL DEFAULT 0;
CREATE INDEX discarded_manifests ON manifests (principal, expires_ns) WHERE discarded;
CREATE TABLE shares (principal TEXT PRIMARY KEY, bytes INTEGER NOT NULL);
CREATE TABLE holdings (principal TEXT NOT NULL, digest TEXT NOT NULL, cost INTEGER NOT NULL, uses INTEGER NOT NULL,
                       PRIMARY KEY (principal, digest)) WITHOUT ROWID;
CREATE TRIGGER holding_charged AFTER INSERT ON holdings BEGIN
  INSERT INTO shares VALUES (new.principal, new.cost) ON CONFLICT DO UPDATE SET bytes = bytes + new.cost; END;
CREATE TRIGGER manifest_charged AFTER INSERT ON manifests BEGIN
  INSERT INTO shares VALUES (new.principal, new.cost) ON CONFLICT DO UPDATE SET bytes = bytes + new.cost; END;
CREATE TRIGGER holding_refunded AFTER UPDATE ON holdings WHEN new.uses = 0 BEGIN
  DELETE FROM holdings WHERE principal = old.principal AND digest = old.digest;
  UPDATE shares SET bytes = bytes - old.cost WHERE principal = old.principal; END;
CREATE TRIGGER manifest_refunded AFTER DELETE ON manifests BEGIN
  UPDATE shares SET bytes = bytes - old.cost WHERE principal = old.principal; END;
INSERT INTO holdings SELECT principal, digest, blobs.cost, count(*)
  FROM artifacts JOIN manifests USING (job) JOIN blobs USING (digest) WHERE state != 2 GROUP BY principal, digest
)",
    // A small file's bytes. Where this is null, the file is in the folder sha256.
    "ALTER TABLE blobs ADD COLUMN bytes BLOB"};
static_assert(static_cast<int>(ArtifactState::adopted) == 1 && static_cast<int>(ArtifactState::discarded) == 2);

}  // namespace entomb
