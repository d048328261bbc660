package engine_test

import "maps"

// The oracle plays the programs themselves, and knows the bytes in each one's memory.
// It sees no event, has no clock, and imports nothing of the agent's.

// program is a process of the application's container.
type program struct {
	parent *program
	// memory has the bytes of each key. A program that was told a key is absent has "".
	memory map[string]string
	// loads has the keys that its present code loads for itself, and so takes from no child.
	loads map[string]bool
	// fetched are the keys that it has got since it was forked, which it can answer its parent with.
	fetched map[string]bool
	// serves is set while it takes requests.
	serves, outsider bool
}

func newProgram() *program {
	return &program{memory: map[string]string{}, loads: map[string]bool{}, fetched: map[string]bool{}}
}

func (p *program) load(key, bytes string) {
	p.memory[key], p.loads[key], p.fetched[key] = bytes, true, true
}

func (p *program) fork() *program {
	child := newProgram()
	child.parent, child.memory, child.serves, child.outsider = p, maps.Clone(p.memory), p.serves, p.outsider
	return child
}

// exec passes every value on in arguments, and closes the sockets.
func (p *program) exec() { p.loads, p.serves = map[string]bool{}, false }

// answer prints what it has fetched, for a parent that is waiting for that.
func (p *program) answer() {
	for key := range p.fetched {
		if !p.parent.loads[key] {
			p.parent.memory[key], p.parent.fetched[key] = p.memory[key], true
		}
	}
}

func (p *program) isBehind(disk map[string]string) bool {
	for key, bytes := range p.memory {
		if bytes != disk[key] && !p.outsider {
			return true
		}
	}
	return false
}
