-- Written by `python -m cleanupd.ledger.schema`.
CREATE TABLE events (
	id INTEGER NOT NULL,
	time TEXT NOT NULL,
	sweep INTEGER,
	repo TEXT NOT NULL,
	kind TEXT NOT NULL,
	target TEXT NOT NULL,
	outcome TEXT NOT NULL,
	reason TEXT NOT NULL,
	detail TEXT NOT NULL,
	pr INTEGER,
	issue INTEGER,
	action INTEGER,
	bytes INTEGER,
	destination TEXT,
	PRIMARY KEY (id)
);
CREATE INDEX events_by_issue ON events (issue, time);
CREATE INDEX events_by_kind ON events (kind, time);
CREATE INDEX events_by_outcome ON events (outcome, time);
CREATE INDEX events_by_pr ON events (pr, time);
CREATE INDEX events_by_repo ON events (repo, time);
CREATE INDEX events_by_target ON events (target, time);
CREATE INDEX ix_events_action ON events (action);
CREATE INDEX ix_events_sweep ON events (sweep);
CREATE INDEX ix_events_time ON events (time);
CREATE TABLE intents (
	id INTEGER NOT NULL,
	time TEXT NOT NULL,
	sweep INTEGER,
	verb TEXT NOT NULL,
	entry TEXT NOT NULL,
	manifest TEXT NOT NULL,
	PRIMARY KEY (id)
);
CREATE TABLE marks (
	type TEXT NOT NULL,
	repo TEXT NOT NULL,
	kind TEXT NOT NULL,
	target TEXT NOT NULL,
	born_ns INTEGER NOT NULL,
	time FLOAT NOT NULL,
	pull TEXT,
	issue INTEGER,
	PRIMARY KEY (type, repo, kind, target, born_ns)
);
CREATE TABLE memos (
	"key" TEXT NOT NULL,
	value TEXT NOT NULL,
	used FLOAT NOT NULL,
	PRIMARY KEY ("key")
);
CREATE TABLE repos (
	path TEXT NOT NULL,
	git_dir TEXT NOT NULL,
	joined BOOLEAN NOT NULL,
	unknown_hosts TEXT NOT NULL,
	PRIMARY KEY (path)
);
CREATE TABLE standing (
	repo TEXT NOT NULL,
	kind TEXT NOT NULL,
	target TEXT NOT NULL,
	outcome TEXT NOT NULL,
	reason TEXT NOT NULL,
	detail TEXT NOT NULL,
	pr INTEGER,
	issue INTEGER,
	since FLOAT NOT NULL,
	PRIMARY KEY (repo, kind, target)
);
CREATE TABLE sweeps (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	started FLOAT NOT NULL,
	duration_ms INTEGER,
	errors TEXT,
	idle BOOLEAN NOT NULL
);
CREATE INDEX ix_sweeps_idle ON sweeps (idle);
CREATE TABLE unfinished (
	intent INTEGER NOT NULL,
	PRIMARY KEY (intent)
);
CREATE VIEW audit AS SELECT time, sweep, repo, kind, target, outcome, reason, detail, pr, issue, action, bytes, destination FROM events;
