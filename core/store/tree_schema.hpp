#pragma once

namespace entomb {

// What a layer's row says of its files.
enum class LayerState {
  flushed,
  unflushed,  // It was made for a fork, which does not outlive the host.
  linked,     // Version 1 stored it, so it may share files with another.
};

// The tables of trees/index.db. Each step makes the next version, and one that is released never changes.
constexpr const char* tree_migrations[] = {R"(
CREATE TABLE trees (id TEXT PRIMARY KEY, principal TEXT NOT NULL, digest TEXT NOT NULL, bytes INTEGER NOT NULL,
                    env TEXT NOT NULL, cwd TEXT NOT NULL);
CREATE INDEX trees_by_digest ON trees (principal, digest);
CREATE TABLE names (principal TEXT NOT NULL, kind INTEGER NOT NULL, name TEXT NOT NULL, tree TEXT NOT NULL,
                    source TEXT NOT NULL, stamp TEXT NOT NULL, UNIQUE (principal, kind, name));
CREATE INDEX names_by_tree ON names (tree);
CREATE INDEX names_by_source ON names (principal, source)
)",
                                           // Each tree becomes a single layer, and its files stay where they are.
                                           R"(
CREATE TABLE layers (id TEXT PRIMARY KEY, parent TEXT NOT NULL, key TEXT NOT NULL, principal TEXT NOT NULL,
                     bytes INTEGER NOT NULL, first_uid INTEGER NOT NULL, state INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX layers_by_parent ON layers (parent);
CREATE INDEX layers_by_key ON layers (key);
INSERT INTO layers SELECT id, '', id, principal, bytes, 0, 2 FROM trees;
CREATE TABLE named (principal TEXT NOT NULL, kind INTEGER NOT NULL, name TEXT NOT NULL, layer TEXT NOT NULL,
                    source TEXT NOT NULL, stamp TEXT NOT NULL, digest TEXT NOT NULL, bytes INTEGER NOT NULL,
                    is_on_host INTEGER NOT NULL, config TEXT NOT NULL, UNIQUE (principal, kind, name));
INSERT INTO named SELECT names.principal, kind, name, tree, source, stamp, digest, bytes, 0,
    json_object('config', json_object('WorkingDir', cwd,
                                      'Env', json((SELECT json_group_array(key || '=' || value) FROM json_each(env)))))
  FROM names JOIN trees ON tree = trees.id ORDER BY names.rowid;
DROP TABLE names;
DROP TABLE trees;
CREATE INDEX named_by_layer ON named (layer);
CREATE INDEX named_by_source ON named (principal, source);
CREATE INDEX named_by_digest ON named (principal, digest)
)"};
static_assert(static_cast<int>(LayerState::linked) == 2);

}  // namespace entomb
