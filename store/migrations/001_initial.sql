-- A row's fields are the JSON in its doc column. The other columns repeat the
-- fields that queries select by. Times are microseconds since 1970.

CREATE TABLE sessions (
    tenant     TEXT   NOT NULL,
    session    TEXT   NOT NULL,
    agent      TEXT   NOT NULL,
    family     TEXT   NOT NULL,
    created_at BIGINT NOT NULL,
    doc        BYTEA  NOT NULL,
    PRIMARY KEY (tenant, session)
);
CREATE INDEX sessions_by_age ON sessions (tenant, created_at, session);
CREATE INDEX sessions_by_family ON sessions (tenant, family);

CREATE TABLE turns (
    tenant   TEXT   NOT NULL,
    session  TEXT   NOT NULL,
    id       TEXT   NOT NULL,
    position BIGINT NOT NULL,
    open     BIGINT NOT NULL,
    doc      BYTEA  NOT NULL,
    PRIMARY KEY (tenant, session, id)
);
CREATE INDEX turns_in_order ON turns (tenant, session, position);
CREATE INDEX turns_open ON turns (tenant, session, position) WHERE open = 1;

CREATE TABLE calls (
    tenant   TEXT   NOT NULL,
    session  TEXT   NOT NULL,
    id       TEXT   NOT NULL,
    position BIGINT NOT NULL,
    notable  BIGINT NOT NULL,
    doc      BYTEA  NOT NULL,
    PRIMARY KEY (tenant, session, id)
);
CREATE INDEX calls_in_order ON calls (tenant, session, position);
CREATE INDEX calls_notable ON calls (tenant, session, position) WHERE notable = 1;

CREATE TABLE interrupts (
    tenant     TEXT   NOT NULL,
    session    TEXT   NOT NULL,
    id         TEXT   NOT NULL,
    agent      TEXT   NOT NULL,
    kind       TEXT   NOT NULL,
    tool       TEXT   NOT NULL,
    open       BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    doc        BYTEA  NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX interrupts_by_session ON interrupts (tenant, session, open, created_at, id);
CREATE INDEX inbox ON interrupts (tenant, created_at, id) WHERE open = 1;

CREATE TABLE receipts (
    tenant     TEXT   NOT NULL,
    session    TEXT   NOT NULL,
    id         TEXT   NOT NULL,
    created_at BIGINT NOT NULL,
    doc        BYTEA  NOT NULL,
    PRIMARY KEY (tenant, session, id)
);

CREATE TABLE events (
    tenant  TEXT   NOT NULL,
    session TEXT   NOT NULL,
    seq     BIGINT NOT NULL,
    doc     BYTEA  NOT NULL,
    PRIMARY KEY (tenant, session, seq)
);

-- Blobs and entries belong to a family: a session and its forks.
CREATE TABLE blobs (
    tenant TEXT  NOT NULL,
    family TEXT  NOT NULL,
    id     TEXT  NOT NULL,
    -- The session that stored it last.
    owner  TEXT  NOT NULL,
    doc    BYTEA NOT NULL,
    PRIMARY KEY (tenant, family, id)
);

CREATE TABLE entries (
    tenant    TEXT NOT NULL,
    family    TEXT NOT NULL,
    id        TEXT NOT NULL,
    parent    TEXT NOT NULL,
    content   TEXT NOT NULL,
    workspace TEXT NOT NULL,
    PRIMARY KEY (tenant, family, id)
);

CREATE TABLE approver_keys (
    tenant TEXT  NOT NULL,
    id     TEXT  NOT NULL,
    doc    BYTEA NOT NULL,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE outbox (
    tenant  TEXT   NOT NULL,
    session TEXT   NOT NULL,
    id      TEXT   NOT NULL,
    agent   TEXT   NOT NULL,
    due_at  BIGINT NOT NULL,
    doc     BYTEA  NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX outbox_due ON outbox (agent, due_at);

CREATE TABLE marks (
    tenant TEXT  NOT NULL,
    id     TEXT  NOT NULL,
    doc    BYTEA NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- The IDs of the keys that have encrypted anything, in any tenant.
CREATE TABLE encryption_keys (
    id     TEXT   NOT NULL PRIMARY KEY,
    in_use BIGINT NOT NULL
);
