package api

// BlindSpot is something that an agent cannot see on its node. The hops that it hides are Unknown.
type BlindSpot struct {
	// What is "reads", "processes" or "pods".
	What string `json:"what"`
	// Cause is one word, such as "AppArmor". Message is a sentence.
	Cause   string `json:"cause"`
	Message string `json:"message"`
	// Fix names the chart's value, or the node's setting, that mends it.
	Fix string `json:"fix"`
}
