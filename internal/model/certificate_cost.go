package model

import (
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
)

// MostSavedCertificates is the longest list that a checkpoint keeps. The public bundles would fill it.
const MostSavedCertificates = 8

// eachList visits the lists of certificates of the pod's volumes.
func (p *Pod) eachList(visit func(*credential.List)) {
	for _, v := range p.Volumes {
		for _, c := range append([]*fact.Content{v.Content}, v.earlier...) {
			if c != nil {
				for _, list := range c.Lists {
					visit(list)
				}
			}
		}
	}
}

// savedListCost is what the pod's certificates add to a checkpoint.
func (p *Pod) savedListCost() (bytes int) {
	p.eachList(func(list *credential.List) {
		if len(list.Certificates) <= MostSavedCertificates {
			bytes += list.Bytes()
		}
	})
	return bytes
}

// listCosts divides the memory of each list of certificates among the pods that have it.
func (n *Node) listCosts() map[*Pod]int {
	sharers, costs := map[*credential.List][]*Pod{}, map[*Pod]int{}
	for _, pod := range n.Pods {
		pod.eachList(func(list *credential.List) { sharers[list] = append(sharers[list], pod) })
	}
	for list, pods := range sharers {
		share := list.Bytes() / len(pods)
		for _, pod := range pods {
			costs[pod] += share
		}
	}
	return costs
}
