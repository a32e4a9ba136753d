/*
 * host_model.h: this host's VMM and processor, as far as a VM's saved memory depends on them.
 *
 * The match has to be exact. QEMU loads the state of a stronger processor without complaint, and
 * the guest then crashes at the first instruction that is missing.
 *
 * Trust:   it asks the installed program and the host's kernel, and no running VMM.
 * Threads: safe to share.
 */
#pragma once

#include "runtime/vm/vmm.h"

int host_model_describe(const struct vmm *vmm, bool under_kvm, struct host_model *out,
                        struct err *e);
