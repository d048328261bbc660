package fact

import "path"

// Withheld stands for the name of a process or a file that has a Secret's value in it.
const Withheld = "(withheld)"

// Renamed returns a call with the names that a program can choose passed through show.
func Renamed(call ContainerCall, show func(string) string) ContainerCall {
	switch c := call.(type) {
	case Written:
		if dir, name := path.Split(c.Path); show(name) != name {
			c.Path = dir + Withheld
		}
		return renamed(c, show)
	case CopyOpened:
		c.Name = show(c.Name)
		return renamed(c, show)
	}
	if name := call.By().Process.Name; show(name) == name {
		return call
	}
	switch c := call.(type) {
	case Opened:
		return renamed(c, show)
	case LooseOpened:
		return renamed(c, show)
	case Listed:
		return renamed(c, show)
	case Statted:
		return renamed(c, show)
	case Forked:
		return renamed(c, show)
	case Execed:
		return renamed(c, show)
	case Exited:
		return renamed(c, show)
	case Signalled:
		return renamed(c, show)
	case OpenFailed:
		return renamed(c, show)
	case WatchAdded:
		return renamed(c, show)
	case WatchRemoved:
		return renamed(c, show)
	case WatchRefused:
		return renamed(c, show)
	case WatchGranted:
		return renamed(c, show)
	default:
		return call
	}
}

func (c *Caller) rename(show func(string) string) { c.Process.Name = show(c.Process.Name) }

func renamed[Call ContainerCall, Pointer interface {
	*Call
	rename(func(string) string)
}](call Call, show func(string) string) ContainerCall {
	Pointer(&call).rename(show)
	return call
}
