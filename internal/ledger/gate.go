package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/approval"
	"github.com/onceward/onceward/internal/jsonx"
	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/store"
)

// clockSkew is how far a signer's clock may be ahead of a worker's.
const clockSkew = 5 * time.Minute

// Preview is a tool's description of the world just now. The zero Preview means
// that none was taken.
type Preview struct {
	Taken bool
	Text  string
	Err   error
}

// standing is how a call stands with today's policy and keys. Asking, judging
// and claiming all go by it, so each rule of approval is enforced here, once.
type standing struct {
	needs []approval.Requirement
	holds []store.Hold
	// votes holds those that still count, and people their signers.
	votes  []store.Vote
	people []approval.Person
	// lapse is why a vote no longer counts, if one does not.
	lapse error
	// unsigned is set if the agent takes anyone's word.
	unsigned bool
}

func (b *Book) standing(c *store.Call, preview Preview) standing {
	policy := b.Agent.Policy(c.Tool)
	s := standing{needs: policy.Requirements(c.Arguments), unsigned: b.Agent.Unsigned}
	if c.Effect.Writes() {
		s.holds = b.holds(c, b.Tx.NotableCalls())
	}
	if len(s.needs) == 0 && (c.Gated || len(s.holds) > 0) {
		s.needs = []approval.Requirement{policy.Base()}
	}
	if slices.ContainsFunc(s.holds, func(h store.Hold) bool { return !slices.Contains(c.Held, h.Key) }) {
		if len(c.Votes) > 0 {
			s.lapse = errors.New("an earlier write has come to light that this call might repeat")
		}
		return s
	}
	for _, vote := range c.Votes {
		person, err := b.checkVote(c, vote, preview)
		if err == nil && !s.admits(person) {
			err = fmt.Errorf("%s may not approve these arguments under today's policy", describe(person))
		}
		if err != nil {
			s.lapse = err
			continue
		}
		s.votes, s.people = append(s.votes, vote), append(s.people, person)
	}
	return s
}

// checkVote verifies an approval afresh, and returns who gave it.
func (b *Book) checkVote(c *store.Call, vote store.Vote, preview Preview) (approval.Person, error) {
	d := vote.Decision
	i := b.Tx.Interrupt(d.Interrupt)
	if i == nil || i.Key != c.Key || d.Action != approval.ActionApprove {
		return approval.Person{}, errors.New("the approval is not for this call")
	}
	person, _, err := b.signer(d, i)
	if err != nil {
		return person, err
	}
	policy, signedAt := b.Agent.Policy(c.Tool), vote.ReceivedAt
	if d.Signature != "" {
		signedAt = d.Time
	}
	switch {
	case !Covers(d, i, c.Arguments):
		return person, errors.New("the approval is for other arguments")
	case preview.Err != nil:
		return person, errors.New("the preview could not be taken again")
	case preview.Taken && preview.Text != i.Preview:
		return person, fmt.Errorf("the preview has changed since %s approved; it was: %s", describe(person), text.Cut(i.Preview, maxNote))
	case signedAt.After(b.now.Add(clockSkew)):
		return person, errors.New("the approval is dated in the future; check the signer's clock")
	case b.now.Sub(signedAt) > policy.ValidFor:
		return person, fmt.Errorf("the approval is older than %s, the tool's valid_for", text.Duration(policy.ValidFor))
	case policy.ExcludeRequester && slices.Contains(b.Session.Requesters, ""):
		return person, errors.New("the requester may not approve, and a message in this session is not signed by a trusted key, so anyone could be the requester")
	case policy.ExcludeRequester && slices.Contains(b.Session.Requesters, strings.ToLower(person.Name)):
		return person, fmt.Errorf("%s is a requester in this session and may not approve", person.Name)
	}
	return person, nil
}

// Covers reports whether an approval of the interrupt is for these arguments: the
// ones that it edited in, or else the ones that it was shown.
func Covers(d approval.Decision, i *store.Interrupt, arguments json.RawMessage) bool {
	approved := i.Arguments
	if d.Payload != nil {
		approved = d.Payload
	}
	return jsonx.Digest(approved) == jsonx.Digest(arguments)
}

// signer returns whose decision about exactly this interrupt it is.
func (b *Book) signer(d approval.Decision, i *store.Interrupt) (person approval.Person, via string, err error) {
	if d.Signature == "" && !b.Agent.Unsigned {
		err = errors.New("the decision is not signed, and the agent does not set unsigned_decisions")
	}
	if d.Signature == "" {
		return person, "", err
	}
	return b.identify(approval.ForDecision, d.Signature, d.Claims(Subject(b.tenant, b.Session, i)), d.For)
}

// identify returns whose word a signature is: its key's owner's or, if that is a gateway
// that the agent trusts, the person's that it speaks for.
func (b *Book) identify(purpose approval.Purpose, token string, claims any, speaksFor *approval.Person) (person approval.Person, via string, err error) {
	key, err := approval.Keyring(b.Tx.Key).Verify(purpose, token, claims)
	if err != nil || speaksFor == nil {
		return key.Person, "", err
	}
	if !slices.ContainsFunc(b.Agent.Gateways, func(name string) bool { return strings.EqualFold(name, key.Name) }) {
		return person, "", fmt.Errorf(`the agent does not trust %s to sign for other people; add "gateways: [%[1]s]" to it`, key.Name)
	}
	if err := approval.CheckName(speaksFor.Name); err != nil {
		return person, "", err
	}
	return *speaksFor, key.Name, nil
}

// Subject is what a decision about the interrupt must be signed for.
func Subject(tenant string, s *store.Session, i *store.Interrupt) approval.Subject {
	return approval.Subject{Tenant: tenant, Incarnation: s.Incarnation, Tool: i.Tool, Arguments: i.Arguments, Preview: i.Preview}
}

func describe(p approval.Person) string { return cmp.Or(p.Name, "an unsigned sender") }

func (s standing) admits(p approval.Person) bool {
	return s.unsigned || slices.ContainsFunc(s.needs, func(r approval.Requirement) bool { return r.Admits(p) })
}

// missing lists the requirements that are not met, with what each still lacks.
func (s standing) missing() (missing []approval.Requirement) {
	if s.unsigned && len(s.votes) > 0 {
		return nil
	}
	for _, need := range s.needs {
		if need.Quorum = need.Missing(s.people); need.Quorum > 0 {
			missing = append(missing, need)
		}
	}
	return missing
}

// unresolved returns a held-for write that is still unknown, or nil.
func (s standing) unresolved() *store.Hold {
	if i := slices.IndexFunc(s.holds, func(h store.Hold) bool { return h.Status == message.Unknown }); i >= 0 {
		return &s.holds[i]
	}
	return nil
}

func (s standing) met() bool { return len(s.missing()) == 0 && s.unresolved() == nil }

func (s standing) decisions() (ids []string) {
	for _, vote := range s.votes {
		ids = append(ids, vote.Decision.ID())
	}
	return ids
}

// show writes the standing into an approval, for those who read the inbox.
func (s standing) show(i *store.Interrupt) {
	i.Needs, i.Votes = s.needs, nil
	if len(s.holds) > 0 {
		i.Holds = s.holds
	}
	for _, person := range s.people {
		if !slices.Contains(i.Votes, describe(person)) {
			i.Votes = append(i.Votes, describe(person))
		}
	}
}

// Ask opens an approval for a call that lacks one. Earlier votes that still
// hold are carried over, and if they are enough nobody is asked.
func (b *Book) Ask(c *store.Call, preview Preview) {
	if c.Status != message.Pending || !c.Unapproved || c.Interrupt != "" {
		return
	}
	if why := b.outdated(c); why != "" {
		b.stop(c, store.Cancelled, why)
		return
	}
	if preview.Err != nil {
		b.stop(c, store.Cancelled, fmt.Sprintf("Its preview, which an approver must see, could not be taken: %v", preview.Err))
		return
	}
	s := b.standing(c, preview)
	c.Votes, c.Gated = s.votes, len(s.needs) > 0
	if s.met() {
		c.Unapproved = false
		b.Tx.PutCall(c)
		return
	}
	i := &store.Interrupt{Kind: approval.KindApproval, Preview: preview.Text, Attempts: c.Attempts}
	s.show(i)
	switch {
	case s.lapse != nil:
		i.Note = fmt.Sprintf("Asked again, because %v.", s.lapse)
	case c.Proposed != nil:
		i.Note = fmt.Sprintf("An approver edited the arguments. The model proposed %s.", text.Cut(string(c.Proposed), maxNote))
	}
	for _, hold := range s.holds {
		if !slices.Contains(c.Held, hold.Key) {
			c.Held = append(c.Held, hold.Key)
		}
	}
	if len(s.holds) > 0 {
		i.Note = join(i.Note, "Held, because it might repeat an earlier write.")
	}
	b.openInterrupt(c, i)
}
