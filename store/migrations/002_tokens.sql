CREATE TABLE tokens (
    tenant     TEXT   NOT NULL,
    id         TEXT   NOT NULL,
    kind       TEXT   NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    doc        BYTEA  NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX tokens_by_expiry ON tokens (tenant, kind, expires_at);
