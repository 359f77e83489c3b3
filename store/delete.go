package store

// Family lists the sessions that share a transcript with s, s among them.
func (tx *Tx) Family(s *Session) []*Session {
	return all[Session](tx, `SELECT doc FROM sessions WHERE tenant = $1 AND family = $2 ORDER BY created_at, session`, s.Family)
}

// DeleteSession removes the transaction's session, and then the blobs and entries of
// its family that no other session needs.
func (tx *Tx) DeleteSession(s *Session) {
	for _, table := range []string{"sessions", "turns", "calls", "interrupts", "receipts", "events", "outbox"} {
		tx.exec(`DELETE FROM `+table+` WHERE tenant = $1 AND session = $2`, tx.session)
	}
	family := tx.Family(s)
	if len(family) == 0 {
		tx.exec(`DELETE FROM entries WHERE tenant = $1 AND family = $2`, s.Family)
		tx.exec(`DELETE FROM blobs WHERE tenant = $1 AND family = $2`, s.Family)
		return
	}

	m := marker{tx: tx, family: s, needed: map[string]bool{"": true}}
	owners := map[string]bool{}
	for _, other := range family {
		owners[other.ID] = true
		tx.In(other.ID, func() { m.session(other) })
	}
	var id, owner string
	var entries, blobs []string
	tx.each([]any{&id}, func() { entries = append(entries, id) }, `SELECT id FROM entries WHERE tenant = $1 AND family = $2`, s.Family)
	// A living session's own blob may be one that it is about to refer to.
	tx.each([]any{&id, &owner}, func() {
		if !owners[owner] {
			blobs = append(blobs, id)
		}
	}, `SELECT id, owner FROM blobs WHERE tenant = $1 AND family = $2`, s.Family)
	for table, ids := range map[string][]string{"entries": entries, "blobs": blobs} {
		for _, id := range ids {
			if !m.needed[id] {
				tx.exec(`DELETE FROM `+table+` WHERE tenant = $1 AND family = $2 AND id = $3`, s.Family, id)
			}
		}
	}
}

// marker finds the entries and blobs that sessions refer to.
type marker struct {
	tx     *Tx
	family *Session
	needed map[string]bool
}

// first marks id, and reports whether it was not marked before.
func (m marker) first(id string) bool {
	seen := m.needed[id]
	m.needed[id] = true
	return !seen
}

func (m marker) session(s *Session) {
	m.chain(s.Head)
	for _, turn := range m.tx.Turns() {
		m.needed[turn.Content], m.needed[turn.Answer] = true, true
		m.chain(turn.Snapshot)
	}
	for _, c := range m.tx.Calls() {
		m.needed[c.Result] = true
		m.chain(c.Entry)
		if m.first(c.Changes) {
			if changes := Blob[Changes](m.tx, m.family, c.Changes); changes != nil {
				for _, a := range changes.Artifacts {
					m.needed[a.Content] = true
				}
			}
		}
	}
}

func (m marker) chain(head string) {
	for entry := range m.tx.Walk(m.family, head) {
		if !m.first(entry.ID) {
			return
		}
		if m.needed[entry.Content] = true; !m.first(entry.Workspace) {
			continue
		}
		if w := Blob[Workspace](m.tx, m.family, entry.Workspace); w != nil {
			for _, a := range w.Artifacts {
				m.artifact(&a)
			}
		}
	}
}

func (m marker) artifact(a *Artifact) {
	for ; a != nil; a = Blob[Artifact](m.tx, m.family, a.Previous) {
		if m.needed[a.Content] = true; !m.first(a.Previous) {
			return
		}
	}
}
