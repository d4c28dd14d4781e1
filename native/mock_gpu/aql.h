// The packets, signals and queues that ROCr shares with a GPU's firmware, after its hsa.h, hsa_ext_amd.h,
// amd_hsa_signal.h and amd_hsa_queue.h. tests/device/test_abi.py holds this file to those.

#ifndef MOCK_GPU_AQL_H_
#define MOCK_GPU_AQL_H_

#include <stdint.h>

enum { PACKET_VENDOR_SPECIFIC, PACKET_INVALID, PACKET_KERNEL_DISPATCH, PACKET_BARRIER_AND, PACKET_BARRIER_OR = 5 };
enum { FORMAT_BARRIER_VALUE = 2 };
enum { CONDITION_EQ, CONDITION_NE, CONDITION_LT, CONDITION_GTE };
enum { BARRIER_SIGNALS = 5 };
enum { SYMBOL_INFO_NAME_LENGTH = 1, SYMBOL_INFO_NAME = 2, SYMBOL_INFO_KERNEL_OBJECT = 22 };

struct signal {
  int64_t kind;
  int64_t value;
  uint64_t event_mailbox_ptr;
  uint32_t event_id;
  uint32_t reserved;
  uint64_t start_ts;
  uint64_t end_ts;
};

struct packet {
  // The low byte is the packet's type.
  uint16_t header;
  // Only in a vendor's packet.
  uint8_t format;
  uint8_t reserved[5];
  union {
    struct {
      uint64_t sizes[3];
      uint64_t kernel_object;
    } dispatch;
    struct {
      struct signal* dep_signal[BARRIER_SIGNALS];
    } barrier;
    struct {
      struct signal* signal;
      int64_t value;
      int64_t mask;
      uint32_t cond;
    } barrier_value;
    uint64_t words[6];
  };
  struct signal* completion_signal;
};

// The start of ROCr's own record of a queue.
struct queue_head {
  uint32_t type;
  uint32_t features;
  struct packet* base_address;
  uint64_t doorbell_signal;
  uint32_t size;
};

// The place in that record that the driver is told of.
struct read_pointer {
  uint64_t read_dispatch_id;
  // How far this is from the record's start.
  uint32_t read_dispatch_id_field_base_byte_offset;
};

#endif  // MOCK_GPU_AQL_H_
