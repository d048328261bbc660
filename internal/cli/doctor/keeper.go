package doctor

import "github.com/mountsight/mountsight/internal/keeper"

// restarts says whether the kernel would go on recording without the agent.
func restarts(dir string) Check {
	const cost = ", so a change that arrives while the agent restarts is unknown"
	check := Check{Note, "restarts", "", "set keeper.enabled=true and see that its pod runs here; " +
		"without the chart, run mountsight-keeper " + dir}
	client, err := keeper.Dial(dir)
	if err != nil {
		check.Detail = err.Error() + cost
		return check
	}
	defer client.Close()
	parcel, err := client.Borrow()
	parcel.Close()
	switch {
	case err != nil:
		check.Detail, check.Fix = err.Error()+cost, "give the keeper's pod the agent's security context"
	case len(parcel.FDs) == 0:
		check.Detail, check.Fix = "the keeper holds no programs yet"+cost, "the agent's log says why"
	default:
		check.Status, check.Detail = OK, "the keeper holds the programs, so a restart misses no event"
	}
	return check
}
