# Shared by the scripts here, which source it.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
module=github.com/siftkv/sift
adapters=(raft datastore prometheus blob)

# make_scratch sets scratch to a directory that goes when the script ends.
make_scratch() {
	scratch=$(mktemp -d)
	trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT # module caches are read-only
}

# go_from_checkout runs go, fetching sift from the checkout's commits into scratch.
go_from_checkout() {
	GOMODCACHE=$scratch/modules GOPRIVATE=$module GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1 \
		GIT_CONFIG_KEY_0="url.file://$checkout.insteadOf" GIT_CONFIG_VALUE_0="https://$module" go -C "$scratch" "$@"
}

head_version() { go_from_checkout list -m -f '{{.Version}}' "$module@HEAD"; }

# code_blocks LANGUAGE HEADING PAGE prints the code under one heading of a page in docs.
code_blocks() {
	awk -v fence='```'"$1" -v heading="## $2" '
		/^```/ { inside = ($0 == fence); next }
		/^## / { wanted = ($0 == heading) }
		inside && wanted { print; found = 1 }
		END { exit !found }' "$checkout/docs/$3"
}
