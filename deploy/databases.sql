-- PostgreSQL runs this once, on an empty volume. The store decides which writes may run,
-- so Temporal's role cannot connect to it.
\getenv onceward_password ONCEWARD_DB_PASSWORD
\getenv temporal_password TEMPORAL_DB_PASSWORD

CREATE ROLE onceward LOGIN PASSWORD :'onceward_password';
CREATE DATABASE onceward OWNER onceward;

CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;

REVOKE ALL ON DATABASE onceward, temporal, temporal_visibility FROM PUBLIC;
