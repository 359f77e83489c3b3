// Package onceward runs tool-calling AI agents on Temporal. A crash, a deploy or
// a retry never repeats a side effect, never loses an approval, and never
// reports a guess as a fact.
//
// Describe an [Agent], [Connect] to get a [Client], and run the agent with
// [Client.StartWorker]. The client starts sessions, follows them and decides what
// they wait for. Workers and clients may be in one process or in many.
package onceward
