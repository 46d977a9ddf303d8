#include "connectx/nic/command.h"

struct ib_uverbs_attr *call_attribute(const struct call *call, uint16_t id)
{
	for (unsigned i = 0; i < call->header->num_attrs; i++) {
		if (call->header->attrs[i].attr_id == id)
			return &call->header->attrs[i];
	}
	return NULL;
}

/* An input of up to eight bytes lies in the attribute itself. */
void call_take(const struct call *call, uint16_t id, void *to, size_t size)
{
	const struct ib_uverbs_attr *attr = call_attribute(call, id);

	memset(to, 0, size);
	if (attr)
		memcpy(to, attr->len <= sizeof(attr->data) ? &attr->data : (const void *)attr->data,
		       MIN(size, attr->len));
}

void call_give(const struct call *call, uint16_t id, const void *from, size_t size)
{
	struct ib_uverbs_attr *attr = call_attribute(call, id);

	if (!attr)
		return;
	memset((void *)attr->data, 0, attr->len);
	memcpy((void *)attr->data, from, MIN(size, attr->len));
	attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

void *call_create(const struct call *call, enum kind kind)
{
	call->context->nic->counters.commands += kind != KIND_UAR;
	return object_create(call->context->nic, call->context, kind);
}

void *call_find(const struct call *call, enum kind kind, uint64_t handle)
{
	struct object *object = object_find(call->context->nic, kind, (uint32_t)handle);

	return object && object->context == call->context ? object : NULL;
}
